#pragma once

#include "ops/primitives/window.h"

// How a window of any `span`, from its first tap to its last, slides along one axis.

namespace isomorph {

/// The padding before and after the axis that gives ceil(extent / stride) positions.
std::pair<Expr, Expr> same_padding(const Expr& extent, const Expr& span, std::int64_t stride, bool odd_cell_after);
/// The number of positions, wherever they start. Emits the check that there is one.
Expr count_windows(const Expr& padded, const Expr& span, std::int64_t stride, Overhang overhang = Overhang::never);

}  // namespace isomorph
