#pragma once

#include <array>

#include "ir/builder.h"

// Each function here broadcasts its operands (see ops/broadcast.h) and emits one elementwise primitive.

namespace isomorph {

/// The primitive that applies `op` (an operator, a function or `select`) to each element; it has the Op's name.
const OpDef* elementwise_op(Op op);
Value apply(Op op, const std::vector<Value>& operands);

struct Cast {
  static constexpr std::string_view name = "cast";
  static constexpr std::array fields{"dtype"};
  static constexpr Access access = Access::elementwise;
  DType dtype;

  TensorType infer(const TensorType& x) const;
  Expr element(const Index& at, const View& x) const;
};

/// A constant of rank 0.
Value scalar(DType dtype, double value);
/// `x` itself if it has that type.
Value cast(DType dtype, const Value& x);
Value select(const Value& condition, const Value& a, const Value& b);

Value operator+(const Value& a, const Value& b);
Value operator-(const Value& a, const Value& b);
Value operator*(const Value& a, const Value& b);
/// An integer division by zero is an error at run time.
Value operator/(const Value& a, const Value& b);
Value operator-(const Value& a);
Value min(const Value& a, const Value& b);
Value max(const Value& a, const Value& b);

// A number takes the type of the tensor that it meets.
Value operator+(const Value& a, double b);
Value operator-(const Value& a, double b);
Value operator-(double a, const Value& b);
Value operator*(const Value& a, double b);
Value operator/(const Value& a, double b);
Value operator/(double a, const Value& b);
Value min(const Value& a, double b);
Value max(const Value& a, double b);

Value equal(const Value& a, const Value& b);
Value less(const Value& a, const Value& b);
Value less_equal(const Value& a, const Value& b);
Value equal(const Value& a, double b);
Value less(const Value& a, double b);
Value less(double a, const Value& b);
/// On bool, these are the logical operations.
Value operator&(const Value& a, const Value& b);
Value operator|(const Value& a, const Value& b);
Value operator~(const Value& a);

Value exp(const Value& x);
Value log(const Value& x);
Value sqrt(const Value& x);
Value tanh(const Value& x);
Value sigmoid(const Value& x);
Value abs(const Value& x);
Value floor(const Value& x);

/// A tensor of `shape` that holds `value` everywhere.
Value full(DType dtype, const Shape& shape, double value);
/// The type in which sums of `dtype` are kept: f32 for narrower floats.
DType accumulator_of(DType dtype);
/// `x` in that type.
Value widened(const Value& x);

}  // namespace isomorph
