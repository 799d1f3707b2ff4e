#pragma once

#include "expr/expr.h"

namespace isomorph::maths {

/// The value of a narrow type, from its carrier, as f32, i8 or u8.
Expr widen(DType narrow, const Expr& carrier);
/// The carrier of a native value cast to a narrow type.
Expr narrow_to(DType narrow, const Expr& value);

}  // namespace isomorph::maths
