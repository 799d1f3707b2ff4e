#pragma once

#include "ops/primitives/movement.h"

// Images, [batch, channels, space...], read between and beyond their pixels, whose centres lie at whole coordinates.

namespace isomorph {

enum class Filter : std::uint8_t { nearest, linear, cubic };

struct ResizeOptions {
  /// From a position of the result to one of the operand. `pytorch` is `half_pixel`, but takes a lone position to 0.
  enum class Mapping : std::uint8_t { half_pixel, symmetric, pytorch, align_corners, asymmetric, tf_half_pixel, crop };
  /// To the nearest element. `by_direction` rounds down when enlarging and up when shrinking.
  enum class Rounding : std::uint8_t { prefer_floor, prefer_ceil, floor, ceil, by_direction };

  static constexpr std::array fields{"filter",    "mapping",         "rounding",      "cubic_coefficient",
                                     "antialias", "exclude_outside", "extrapolation", "region"};
  Filter filter = Filter::nearest;
  Mapping mapping = Mapping::half_pixel;
  Rounding rounding = Rounding::prefer_floor;
  double cubic_coefficient = -0.75;
  bool antialias = false;
  bool exclude_outside = false;
  double extrapolation = 0;  ///< What lies beyond a cropped operand.
  Value region;              ///< To crop: where each axis starts, then where each ends, from 0 to 1.
};

/// Whether each axis takes its own scale, or all take the smallest or the largest of those that the sizes ask for.
enum class Aspect : std::uint8_t { stretch, not_larger, not_smaller };

// Without `axes`, these resize the last ones.
Value resize_by(const Value& x, const std::vector<double>& scales, const std::optional<Axes>& axes,
                const ResizeOptions& options);
/// The scales may be known only at run time.
Value resize_by_tensor(const Value& x, const Value& scales, const Axes& axes, const ResizeOptions& options);
Value resize_to(const Value& x, const Shape& sizes, const std::optional<Axes>& axes, const ResizeOptions& options,
                Aspect aspect);

struct Sampler {
  enum class Outside : std::uint8_t { zero, edge, reflect };

  static constexpr std::array fields{"filter", "outside", "align_corners"};
  Filter filter = Filter::linear;
  Outside outside = Outside::zero;
  bool align_corners = false;  ///< An image ends at the centres of its outermost pixels; else at their outer edges.
};

/// Gives [batch, channels, points], for coordinates [batch, points] along each axis of the space.
Value sample_points(const Value& x, const std::vector<Value>& coordinates, const Sampler& sampler);
/// The grid is [batch, space..., axes], from -1 to 1, with the last axis's coordinate first.
Value grid_sample(const Value& x, const Value& grid, const Sampler& sampler);
/// The grid of the maps `theta`, [batch, axes, axes + 1], for images of the shape `size`.
Value affine_grid(const Value& theta, const Shape& size, bool align_corners);

/// Pools each box (left, top, right, bottom) of the image that `images` names in `bins`, by the mean or the maximum
/// of `samples` points a side; 0 means one for each pixel.
Value roi_align(const Value& x, const Value& boxes, const Value& images, const Extents& bins, double scale,
                std::int64_t samples, bool average, bool half_pixel);
/// Resizes each box (top, left, bottom, right) of the image that `images` names to `size`, corner to corner. A box
/// runs from 0 at the first pixel to 1 at the last, and what lies beyond is `extrapolation`.
Value crop_and_resize(const Value& x, const Value& boxes, const Value& images, const Shape& size, bool nearest,
                      double extrapolation);
/// Each of `regions` is (image, left, top, right, bottom).
Value max_roi_pool(const Value& x, const Value& regions, const Extents& bins, double scale);
/// As `suppress_boxes`, but a box may be `centred`: a middle and a size. Limits that are empty are 0, 0 and none.
Value non_max_suppression(const Value& boxes, const Value& scores, const Value& most_per_class,
                          const Value& most_overlap, const Value& score_to_exceed, bool centred);

}  // namespace isomorph
