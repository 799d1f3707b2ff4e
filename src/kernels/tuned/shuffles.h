#pragma once

#include <vector>
#include "kernels/builder.h"

namespace isomorph {

using Vectors = std::vector<Expr>;

/// The sums of neighbouring lanes of `a` and `b` joined, or the first `lanes` of them.
Expr pair_sums(KernelBuilder& kernel, const Expr& a, const Expr& b, int lanes);

// These take as many vectors as each has lanes.

Vectors transposed(KernelBuilder& kernel, Vectors square);
/// Lane `i` is the sum of the lanes of vector `i`.
Expr lane_sums(KernelBuilder& kernel, Vectors square);

}  // namespace isomorph
