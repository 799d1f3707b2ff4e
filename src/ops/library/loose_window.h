#pragma once

#include "ops/library/windows.h"

namespace isomorph {

/// As a Window, for weights or blocks whose sizes only a run may tell.
struct LooseWindow {
  Shape taps;
  Extents strides;
  Extents dilations;
  Index before;
  Index after;

  LooseWindow(const WindowOptions& options, Shape sizes, const Shape& space);
  /// For a convolution.
  LooseWindow(const WindowOptions& options, const Value& x, const Value& weights);

  Expr span(std::size_t axis) const { return (taps[axis] - 1) * dilations[axis] + 1; }
  Shape positions(const Shape& space) const;

  // As `conv`, `conv_transpose` and `col2im`.
  Value convolve(const Value& x, const Value& weights, std::int64_t groups) const;
  Value convolve_transposed(const Value& x, const Value& weights, std::int64_t groups) const;
  Value add_up(const Value& columns, const Shape& space) const;

 private:
  Shape padded(const Shape& space) const;
  /// [taps * positions]: the row-major place of each tap at each position, in the padded image.
  Value places(const Shape& space) const;
};

}  // namespace isomorph
