#pragma once

#include <array>

#include "ir/builder.h"

// Each function here broadcasts its operands (see ops/broadcast.h) and emits one elementwise primitive.

namespace isomorph {

/// The primitive that applies `op` (arithmetic, a function or `select`) to each element; it has the Op's name.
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

}  // namespace isomorph
