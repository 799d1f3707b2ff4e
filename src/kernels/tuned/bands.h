#pragma once

#include <utility>
#include "kernels/tuned/tasks.h"

namespace isomorph {

/// How much of `whole` the piece `number` takes, where all but the last have `size`.
inline Expr piece_of(const Expr& whole, const Expr& size, const Expr& number) {
  return size.is(1) || (whole % size).is(0) ? size : min(whole - number * size, size);
}

/// A rectangle of an image's results.
struct Band {
  Expr y;
  Expr x;
  Expr rows;
  Expr width;
};

/// Cuts an image into bands of about `pixels` each, whole rows if they fit.
struct Bands {
  /// Where the sizes are known, few pixels are left over when each band is cut into runs of `multiple`.
  Bands(const Expr& height, const Expr& width, std::int64_t pixels, std::int64_t multiple, std::int64_t widest);
  /// Of the band at a position of `grid`.
  Band at(KernelBuilder& kernel, const Index& position) const;
  /// The tasks of an image for each `outer` index, with slices of `pixels`.
  TaskGrid grid(Shape outer, std::int64_t pixels) const;
  /// The next band, at full size even if the image ends sooner.
  Band after(KernelBuilder& kernel, const Band& band) const;

  Expr height;
  Expr width;
  Expr band_rows;
  Expr band_width;
  Expr down;  ///< How many bands there are in each direction.
  Expr across;
};

/// Of a span of the band's pixels that is not empty: each row that it touches, and its positions there.
void for_rows(KernelBuilder& kernel, const Band& band, const Span& pixels,
              const std::function<void(const Expr& row, const Span& positions)>& body);
/// The rectangle around such a span, counted from the band's corner.
Band bounds_of(KernelBuilder& kernel, const Band& band, const Span& pixels);

/// The row and position in a band, counted from its corner, of its pixel number `pixel`.
using PixelFinder = std::function<std::pair<Expr, Expr>(const Expr& pixel)>;
PixelFinder pixel_finder(KernelBuilder& kernel, const Band& band);

}  // namespace isomorph
