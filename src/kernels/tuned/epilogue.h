#pragma once

#include "kernels/builder.h"

namespace isomorph {

/// `value` in fewer instructions, by the liberties that steps fused into a contraction have: they may absorb finite
/// scales and flush denormals.
Expr shorten_epilogue(const Expr& value, const Machine& machine, const Constants& constants);

}  // namespace isomorph
