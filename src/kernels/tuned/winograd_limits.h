#pragma once

#include <optional>
#include <vector>

#include "kernels/tuned/problem.h"

// The transforms err in proportion to all inputs of a patch, but a result may err only in proportion to its own terms.
// A patch is safe if each result's window holds a fair share of its inputs, spread over so many elements that they
// cannot all meet weak weights.

namespace isomorph {

/// For a window or a patch, S is the sum of |input| * `sum_scales`, and Q that of (input * `square_scales`)^2. A
/// window's inputs are thus spread over about S^2 / Q elements. Its score is S * min(S^2 / Q, `enough_spread`), over
/// the root of its patch's Q.
struct WinogradLimits {
  std::vector<float> sum_scales;  ///< For each channel.
  std::vector<float> square_scales;
  std::vector<float> least_scores;  ///< For each column.
  float enough_spread = 0;
  float most_squares = 0;  ///< A patch's Q must stay below this.
};

/// None if the weights must not be transformed, or if few patches would be safe.
std::optional<WinogradLimits> winograd_limits(const Problem& problem, const KnownWeights& known,
                                              const Constants& constants);

}  // namespace isomorph
