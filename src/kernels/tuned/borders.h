#pragma once

#include "kernels/tuned/problem.h"

// A good part of a small image's products are with padding. A tile whose pixels all lie along one border leaves them
// out.

namespace isomorph {

/// The taps in [first, limit), which may be reversed if there are none, that meet the image for some result from `low`
/// to `high`.
struct LiveTaps {
  /// All of them.
  explicit LiveTaps(const Slide& slide) : limit(slide.taps()) {}
  LiveTaps(KernelBuilder& kernel, const Slide& slide, const Expr& low, const Expr& high);

  Expr first = 0;
  Expr limit;
};

/// The share of a slide's products that are not with padding.
double live_share(const Slide& slide);

/// Cuts a band into rectangles, in each of which all results have the same live taps.
void for_like_taps(KernelBuilder& kernel, const Problem& problem, const Band& band,
                   const std::function<void(const Band&)>& body);

/// For each band, its pixels' numbers in an order that gives each border whole tiles of `tile_rows`, as
/// i32[down][across][band_rows * band_width]. None unless the sizes are known and small.
std::optional<Tensor> borders_first(const Problem& problem, const Bands& bands, int tile_rows);

}  // namespace isomorph
