#pragma once

#include "ir/builder.h"

// Elementwise functions that are no single primitive.

namespace isomorph {

/// Narrow floats are added in f32, where a partial sum does not overflow. The sum is divided by `divisor`.
Value add_all(const std::vector<Value>& terms, std::optional<double> divisor = {});
/// The remainder that takes the divisor's sign.
Value floor_modulo(const Value& a, const Value& b);
/// In the base's type, whatever the exponent's is. Powers of integers are exact.
Value power(const Value& base, const Value& exponent);
/// A log_softmax that is spelled out, with log(sum(exp(x - max(x)))) in it, is as accurate as the function.
Value logarithm(const Value& x);
/// `zeros`, which x and y are compared with, and `turns`, the pi that is added and the one that is subtracted, may
/// give a model's own two constants, whose ranks broadcast into the result's.
Value arctangent(const Value& y, const Value& x, std::vector<Value> zeros = {}, std::vector<Value> turns = {});
Value sign(const Value& x);
Value is_nan(const Value& x);
Value is_infinite(const Value& x, bool positive, bool negative);
/// A bound that is empty is the type's own, so that infinities become finite.
Value clip(const Value& x, const Value& low, const Value& high);

/// Floats in their accumulator's type, and other numbers in f64.
Value as_real(const Value& x);
/// A cast between numbers. With `saturate`, what is too large for an 8-bit float becomes its largest value.
Value cast_number(const Value& x, DType dtype, bool saturate);
/// Of a float type.
double largest_finite(DType dtype);

}  // namespace isomorph
