#pragma once

#include <functional>
#include <limits>
#include <vector>

#include "expr/expr.h"

// Pieces that the expansions share. Every float here is f32 or f64. No formula relies on `fma` rounding only once.

namespace isomorph::maths {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

inline bool is_single(const Expr& x) { return x.dtype() == DType::f32; }
/// Without the hidden bit.
inline int mantissa_bits(const Expr& x) { return is_single(x) ? 23 : 52; }
/// `value` in the type of `x`.
inline Expr like(const Expr& x, double value) { return constant(x.dtype(), value); }

inline Expr abs(const Expr& x) { return apply(Op::abs, {x}); }
inline Expr floor(const Expr& x) { return apply(Op::floor, {x}); }
inline Expr round(const Expr& x) { return apply(Op::round, {x}); }
inline Expr sqrt(const Expr& x) { return apply(Op::sqrt, {x}); }
inline Expr scale(const Expr& x, const Expr& exponent) { return apply(Op::scale, {x, exponent}); }
inline Expr is_nan(const Expr& x) { return x != x; }  // NOLINT(misc-redundant-expression)

/// The bits of a float as a signed integer.
Expr bits_in(const Expr& x);
/// `x`, negated if the sign bit of `sign` is set.
Expr times_sign(const Expr& x, const Expr& sign);

/// Coefficients start with the constant one.
Expr polynomial(const Expr& x, const std::vector<double>& coefficients);
/// The polynomial whose coefficients are `coefficient(0)` to `coefficient(terms - 1)`.
Expr series(const Expr& x, int terms, const std::function<double(int)>& coefficient);
double inverse_factorial(int n);

}  // namespace isomorph::maths
