#include "kernels/expand.h"

#include "expr/op_table.h"
#include "kernels/maths/functions.h"
#include "support/error.h"
#include "support/narrow_float.h"

namespace isomorph {
namespace {

bool is_narrow(DType dtype) { return is_narrow_float(dtype) || (is_integer(dtype) && bits_of(dtype) < 8); }

/// Any operation but the casts, on native types.
Expr compute(Op op, std::vector<Expr> operands) {
  if (is_native(op, operands.back().dtype(), operands.back().dtype())) return apply(op, std::move(operands));
  const Expr& x = operands.front();
  switch (op) {
    case Op::remainder: return maths::remainder(x, operands[1]);
    case Op::pow: return maths::pow(x, operands[1]);
    case Op::exp: return maths::exp(x);
    case Op::expm1: return maths::expm1(x);
    case Op::log: return maths::log(x);
    case Op::log1p: return maths::log1p(x);
    case Op::erf: return maths::erf(x);
    case Op::sigmoid: return maths::sigmoid(x);
    case Op::sin: return maths::sin(x);
    case Op::cos: return maths::cos(x);
    case Op::tan: return maths::tan(x);
    case Op::asin: return maths::asin(x);
    case Op::acos: return maths::acos(x);
    case Op::atan: return maths::atan(x);
    case Op::sinh: return maths::sinh(x);
    case Op::cosh: return maths::cosh(x);
    case Op::tanh: return maths::tanh(x);
    case Op::asinh: return maths::asinh(x);
    case Op::acosh: return maths::acosh(x);
    case Op::atanh: return maths::atanh(x);
    default: internal_error("an operation has no expansion");
  }
}

}  // namespace

DType carrier_of(DType dtype) {
  if (!is_narrow(dtype)) return dtype;
  return size_of(dtype) == 1 ? DType::u8 : DType::u16;
}

bool is_native(Op op, DType result, DType operand) {
  if (is_narrow(result) || is_narrow(operand)) return false;
  return !is_function(op) && !(op == Op::remainder && is_float(operand));
}

Expr expand(Op op, DType result, DType operand, std::span<const Expr> operands) {
  std::vector<Expr> values(operands.begin(), operands.end());
  if (op == Op::select) return apply(op, std::move(values));
  if (op == Op::bitcast) return bitcast(carrier_of(result), values[0]);
  if (is_narrow(operand)) {
    for (Expr& value : values) value = maths::widen(operand, value);
  }
  const Expr value = op == Op::cast ? values[0] : compute(op, std::move(values));
  return is_narrow(result) ? maths::narrow_to(result, value) : cast(result, value);
}

}  // namespace isomorph
