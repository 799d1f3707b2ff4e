#pragma once

#include "expr/expr.h"

// The functions of f32 and f64, and the casts of narrow types, as branch-free formulas of native operations.
// docs/numerics.md has their errors.

namespace isomorph::maths {

Expr exp(const Expr& x);
/// exp(sign * x) in f32, with a shorter reduction that errs about as much as rounding `x` does.
Expr quick_exp(const Expr& x, double sign = 1);
Expr expm1(const Expr& x);
Expr log(const Expr& x);
Expr log1p(const Expr& x);
Expr pow(const Expr& x, const Expr& y);
Expr sigmoid(const Expr& x);
/// The f32 quotient 1 / (1 + exp(-x)), in fewer instructions where Op::scale takes several.
Expr sigmoid_without_scale(const Expr& x);
Expr erf(const Expr& x);

Expr sinh(const Expr& x);
Expr cosh(const Expr& x);
Expr tanh(const Expr& x);
Expr asinh(const Expr& x);
Expr acosh(const Expr& x);
Expr atanh(const Expr& x);

Expr sin(const Expr& x);
Expr cos(const Expr& x);
Expr tan(const Expr& x);
Expr asin(const Expr& x);
Expr acos(const Expr& x);
Expr atan(const Expr& x);

/// Exact, with the sign of `a`.
Expr remainder(const Expr& a, const Expr& b);

/// The value of a narrow type, from its carrier, as f32, i8 or u8.
Expr widen(DType narrow, const Expr& carrier);
/// The carrier of a native value cast to a narrow type.
Expr narrow_to(DType narrow, const Expr& value);

}  // namespace isomorph::maths
