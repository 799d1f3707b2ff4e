#include "ops/primitives/rounding.h"

#include "ops/define.h"
#include "ops/primitives/elementwise.h"

namespace isomorph {
namespace {

struct RoundTo {
  static constexpr std::string_view name = "round_to";
  static constexpr std::array fields{"dtype"};
  static constexpr Access access = Access::elementwise;
  DType dtype;

  TensorType infer(const TensorType& x) const { return Cast{dtype}.infer(x); }
  Expr element(const Index& at, const View& x) const { return cast(dtype, x(at)); }
};

const bool registered = define_ops<RoundTo>();

}  // namespace

Value explicit_cast(DType dtype, const Value& x) {
  const bool rounds = is_half(dtype) || (is_half(x.dtype()) && x.constant() == nullptr);
  return rounds && x.dtype() != dtype ? emit(RoundTo{dtype}, {x}) : cast(dtype, x);
}

bool is_explicit_cast(const Call& call) { return call.op() == op_of<RoundTo>(); }

}  // namespace isomorph
