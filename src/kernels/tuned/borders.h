#pragma once

#include "kernels/tuned/problem.h"

// A good part of a small image's products are with padding. A tile whose pixels all lie along one border leaves them
// out.

namespace isomorph {

/// The taps from `first` on, `count` of them, that meet the image for some result from `low` to `high`.
struct LiveTaps {
  LiveTaps(KernelBuilder& kernel, const Slide& slide, const Expr& low, const Expr& high);

  Expr first = 0;
  Expr count;
};

/// For each band, its pixels' numbers in an order that gives each border whole tiles of `tile_rows`, as
/// i32[down][across][band_rows * band_width]. None unless the sizes are known and small.
std::optional<Tensor> borders_first(const Problem& problem, const Bands& bands, int tile_rows);

}  // namespace isomorph
