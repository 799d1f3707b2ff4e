#include "ops/primitives/in_range.h"

#include <fmt/core.h>

#include "expr/require_index.h"
#include "ops/axes.h"
#include "ops/define.h"
#include "runtime/kernel_abi.h"

namespace isomorph {
namespace {

const bool registered = define_ops<InRange>();

}  // namespace

TensorType InRange::infer(const TensorType& x) const {  // NOLINT(readability-convert-member-functions-to-static)
  if (x.dtype != DType::i64) bad_type(fmt::format("the indices {} should be i64", to_string(x)));
  return x;
}

Expr InRange::element(const Index& at, const View& x) const {
  const Expr index = x(at);
  const Expr end = cast(DType::i64, limit);
  const Expr holds = limit.is(Interval::infinity) ? 0 <= index : 0 <= index && index < end;
  return require_index(holds, index, static_cast<std::int64_t>(Fault::outside_range), index, end);
}

}  // namespace isomorph
