#pragma once

#include <optional>
#include <vector>

#include "kernels/tuned/problem.h"

// The transforms err in proportion to all inputs of a patch, but a result may err only in proportion to its own terms.
// A patch is safe if each result's window holds a fair share of its inputs, spread over so many elements that they
// cannot all meet weak weights.

namespace isomorph {

/// For a window or a patch, S is the sum of |input| * `sum_scales`, and Q that of (input * `square_scales`)^2.
struct WinogradLimits {
  std::vector<float> sum_scales;  ///< For each channel.
  std::vector<float> square_scales;
  float share = 0;         ///< A window's S^2 must reach this times the patch's Q,
  float spread = 0;        ///< and this times its own.
  float most_squares = 0;  ///< The patch's Q must stay below this.
};

/// None if the weights must not be transformed, or if few patches would be safe.
std::optional<WinogradLimits> winograd_limits(const Problem& problem, const KnownWeights& known,
                                              const Constants& constants);

}  // namespace isomorph
