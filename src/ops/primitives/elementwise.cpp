#include "ops/primitives/elementwise.h"

#include <fmt/core.h>

#include <cstring>

#include "expr/op_table.h"
#include "ops/broadcast.h"
#include "ops/define.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/movement.h"
#include "runtime/kernel_abi.h"
#include "support/narrow_float.h"

namespace isomorph {

namespace {

TensorType infer_elementwise(Op op, std::span<const TensorType> operands) {
  detail::expect_operands(name_of(op), operands.size(), arity_of(op));
  if (op == Op::select && operands[0].dtype != DType::boolean) {
    bad_type(fmt::format("the condition {} should hold bools", to_string(operands[0])));
  }
  const TensorType& last = operands.back();
  for (const TensorType& operand : operands.subspan(op == Op::select ? 1 : 0)) expect_same_dtype(operand, last);
  if (!accepts(op, last.dtype)) bad_type(fmt::format("{} is not defined for {}", name_of(op), to_string(last)));
  std::vector<Shape> shapes;
  for (const TensorType& operand : operands) shapes.push_back(operand.shape);
  return {is_comparison(op) ? DType::boolean : last.dtype, elementwise_shape(shapes)};
}

Expr elementwise_element(Op op, const Index& at, Views operands) {
  std::vector<Expr> elements;
  for (const View& operand : operands) elements.push_back(operand(broadcast_index(at, operand.shape())));
  const Expr result = apply(op, elements);
  if ((op != Op::divide && op != Op::remainder) || is_float(result.dtype())) return result;
  return require(elements[1] != 0, result, static_cast<std::int64_t>(Fault::division_by_zero));
}

void define_elementwise(Op op) {
  register_op({
      .name = std::string(name_of(op)),
      .infer = [op](const Attrs&, std::span<const Type> types) -> Type {
        return infer_elementwise(op, detail::tensor_types(name_of(op), types));
      },
      .element = [op](const Attrs&, const Index& at, Views operands) { return elementwise_element(op, at, operands); },
      .access = Access::elementwise,
  });
}

const bool registered = [] {
  for (const OpProperties& row : op_table()) {
    if (is_elementwise(row.op)) define_elementwise(row.op);
  }
  return define_ops<Cast>();
}();

Value like(const Value& x, double value) { return scalar(x.dtype(), value); }

}  // namespace

const OpDef* elementwise_op(Op op) { return find_op(name_of(op)); }

Value apply(Op op, const std::vector<Value>& operands) {
  return Builder::current().call(elementwise_op(op), broadcast(operands));
}

TensorType Cast::infer(const TensorType& x) const {
  if (x.dtype == DType::string || dtype == DType::string || dtype == DType::index) {
    bad_type(fmt::format("{} cannot be cast to {}", to_string(x), name_of(dtype)));
  }
  return {dtype, x.shape};
}

Expr Cast::element(const Index& at, const View& x) const { return cast(dtype, x(at)); }

Value scalar(DType dtype, double value) {
  if (dtype == DType::string) bad_type("a number is needed here, not text");
  if (!is_float(dtype)) {
    const auto whole = cast(dtype, constant(DType::f64, value)).as_integer();
    // What the type cannot hold saturates, as in any cast.
    return whole ? Value(integer_tensor(dtype, {}, {*whole})) : cast(dtype, scalar(DType::f64, value));
  }
  if (dtype == DType::f64) return Value(Tensor::of(dtype, {}, std::vector{value}));
  if (dtype == DType::f32) return Value(Tensor::of(dtype, {}, std::vector{static_cast<float>(value)}));
  Tensor tensor = Tensor::allocate(dtype, {});
  const std::uint16_t bits = encode_narrow(dtype, value);
  std::memcpy(tensor.mutable_data(), &bits, size_of(dtype));
  return Value(tensor);
}

Value cast(DType dtype, const Value& x) { return x.dtype() == dtype ? x : emit(Cast{dtype}, {x}); }
Value select(const Value& condition, const Value& a, const Value& b) { return apply(Op::select, {condition, a, b}); }

Value operator+(const Value& a, const Value& b) { return apply(Op::add, {a, b}); }
Value operator-(const Value& a, const Value& b) { return apply(Op::subtract, {a, b}); }
Value operator*(const Value& a, const Value& b) { return apply(Op::multiply, {a, b}); }
Value operator/(const Value& a, const Value& b) { return apply(Op::divide, {a, b}); }
Value operator-(const Value& a) { return apply(Op::negate, {a}); }
Value min(const Value& a, const Value& b) { return apply(Op::min, {a, b}); }
Value max(const Value& a, const Value& b) { return apply(Op::max, {a, b}); }

Value operator+(const Value& a, double b) { return a + like(a, b); }
Value operator-(const Value& a, double b) { return a - like(a, b); }
Value operator-(double a, const Value& b) { return like(b, a) - b; }
Value operator*(const Value& a, double b) { return a * like(a, b); }
Value operator/(const Value& a, double b) { return a / like(a, b); }
Value operator/(double a, const Value& b) { return like(b, a) / b; }
Value min(const Value& a, double b) { return min(a, like(a, b)); }
Value max(const Value& a, double b) { return max(a, like(a, b)); }

Value equal(const Value& a, const Value& b) { return apply(Op::equal, {a, b}); }
Value less(const Value& a, const Value& b) { return apply(Op::less, {a, b}); }
Value less_equal(const Value& a, const Value& b) { return apply(Op::less_equal, {a, b}); }
Value equal(const Value& a, double b) { return equal(a, like(a, b)); }
Value less(const Value& a, double b) { return less(a, like(a, b)); }
Value less(double a, const Value& b) { return less(like(b, a), b); }
Value operator&(const Value& a, const Value& b) { return apply(Op::bit_and, {a, b}); }
Value operator|(const Value& a, const Value& b) { return apply(Op::bit_or, {a, b}); }
Value operator~(const Value& a) { return apply(Op::bit_not, {a}); }

Value exp(const Value& x) { return apply(Op::exp, {x}); }
Value log(const Value& x) { return apply(Op::log, {x}); }
Value sqrt(const Value& x) { return apply(Op::sqrt, {x}); }
Value tanh(const Value& x) { return apply(Op::tanh, {x}); }
Value sigmoid(const Value& x) { return apply(Op::sigmoid, {x}); }
Value abs(const Value& x) { return apply(Op::abs, {x}); }
Value floor(const Value& x) { return apply(Op::floor, {x}); }

Value full(DType dtype, const Shape& shape, double value) { return broadcast_to(scalar(dtype, value), shape); }

DType accumulator_of(DType dtype) { return is_narrow_float(dtype) ? DType::f32 : dtype; }

Value widened(const Value& x) { return cast(accumulator_of(x.dtype()), x); }

}  // namespace isomorph
