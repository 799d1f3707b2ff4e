#pragma once

#include <utility>
#include "kernels/builder.h"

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
  Band at(KernelBuilder& kernel, const Expr& row, const Expr& column) const;
  /// The next band, at full size even if the image ends sooner.
  Band after(KernelBuilder& kernel, const Band& band) const;

  Expr height;
  Expr width;
  Expr band_rows;
  Expr band_width;
  Expr down;  ///< How many bands there are in each direction.
  Expr across;
};

/// The row and position in a band, counted from its corner, of its pixel number `pixel`.
using PixelFinder = std::function<std::pair<Expr, Expr>(const Expr& pixel)>;
PixelFinder pixel_finder(KernelBuilder& kernel, const Band& band);

}  // namespace isomorph
