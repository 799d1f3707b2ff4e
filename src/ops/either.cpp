#include "ops/either.h"

#include "ops/control.h"
#include "ops/primitives/dims.h"

namespace isomorph {

Value truth_of(const Expr& condition) { return dimension(DType::boolean, select(condition, 1, 0)); }

Value either(const Expr& condition, const TensorType& type, const std::function<Value()>& if_so,
             const std::function<Value()>& if_not) {
  if (provably(condition)) return if_so();
  if (provably(!condition)) return if_not();
  const Block first = make_block([&] { return std::vector{if_so()}; });
  const Block second = make_block([&] { return std::vector{if_not()}; });
  return narrow(branch(truth_of(condition), first, second).front(), type);
}

}  // namespace isomorph
