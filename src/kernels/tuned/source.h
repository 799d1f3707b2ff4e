#pragma once

#include <vector>

#include "kernels/tuned/lookahead.h"

namespace isomorph {

/// One axis of a reduction, and how far each move along it goes in the source. Channels move a word at a time.
struct ReductionAxis {
  Axis axis;
  Expr stride;
  bool is_channel = false;
};

/// Whether a product's left operand is read in place. Otherwise each band is first staged in scratch, which is where
/// padding, fused producers and depthwise convolutions come in.
struct Staging {
  /// With `avoids_padding`, no tile will read a tap that lies in the padding.
  Staging(const Problem& problem, bool avoids_padding);

  bool has_adjacent_channels() const { return is_staged ? !is_planar : channel_stride.is(1); }

  bool is_staged = true;
  bool is_planar = false;  ///< Staged as [word][row][position], which suits an image that arrives that way.
  Expr y_stride;
  Expr x_stride;
  Expr channel_stride;
};

/// The left operand of a product.
class Source : Staging {
 public:
  /// Makes room for the largest band.
  Source(KernelBuilder& kernel, const Problem& problem, Staging staging, const Bands& bands);

  /// Outermost first.
  std::vector<ReductionAxis> reduction() const;

  /// Of staging, roughly.
  double cycles_per_pixel() const;
  /// Stages those `pixels` of `band` in the image at `outer`, and asks `ahead` for what `next` will need.
  void prepare(const Index& outer, const Band& band, const Span& pixels, const Band& next, Lookahead& ahead) const;
  Buffer buffer() const { return is_staged ? staged_ : Buffer{problem_.input.payload(), problem_.input.dtype()}; }
  /// Of the first tap and channel for a pixel of `band`.
  Expr offset(const Problem& part, const Band& band, const Expr& row, const Expr& position) const;

 private:
  /// `wanted` counts from the band's corner.
  void stage(const Problem& part, const Band& band, const Band& wanted) const;
  /// Copies the pixels [first, limit) of a staged row from `input(position, channel)`.
  void fill(const Expr& row, const Expr& first, const Expr& limit,
            const std::function<Expr(const Expr&, const Expr&)>& input) const;
  void stage_depthwise(Problem part, const Band& band, const Span& pixels) const;

  KernelBuilder& kernel_;
  const Problem& problem_;
  Buffer staged_;
};

}  // namespace isomorph
