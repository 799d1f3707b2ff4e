#pragma once

#include <span>
#include "expr/expr.h"

namespace isomorph {

/// A counter for each extent, or 0 where the extent is 1.
Index counters_over(std::span<const Expr> shape);
/// The position of `at` in a dense, row-major tensor.
Expr dense_offset(const Shape& shape, const Index& at);

}  // namespace isomorph
