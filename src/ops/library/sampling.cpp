#include "ops/library/sampling.h"

#include "ops/library/indexing.h"
#include "ops/library/parts.h"
#include "ops/primitives/blend.h"
#include "ops/primitives/search.h"

namespace isomorph {
namespace {

using Outside = Sampler::Outside;

/// The pixels that each point reads, as tensors of [batch, taps, points].
struct Taps {
  Value positions;  ///< Always within the image.
  Value weights;
  Value inside;
};

Value reflected(const Value& x, const Value& last, bool at_centres) {
  const double margin = at_centres ? 0 : 0.5;
  const Value period = max((last + 2 * margin) * 2.0, 1.0);
  const Value phase = apply(Op::remainder, {abs(x + margin), period});
  return min(phase, period - phase) - margin;
}

/// Keys' kernel.
Value cubic_weight(const Value& distance) {
  constexpr double a = -0.75;
  const Value near = (distance * (a + 2) - (a + 3)) * distance * distance + 1.0;
  const Value far = ((distance * a - 5 * a) * distance + 8 * a) * distance - 4 * a;
  return select(less(1.0, distance), far, near);
}

Taps taps_along(const Sampler& sampler, const Value& coordinates, const Expr& extent, DType integer = DType::i64) {
  const Value last = dimension(coordinates.dtype(), extent - 1);
  const auto moved_inside = [&](const Value& x) {
    return min(max(sampler.outside == Outside::reflect ? reflected(x, last, sampler.align_corners) : x, 0.0), last);
  };
  Value point = unsqueeze(coordinates, {1});
  if (sampler.filter == Filter::nearest) point = apply(Op::round, {point});
  // A cubic filter moves each tap instead.
  if (sampler.outside != Outside::zero && sampler.filter != Filter::cubic) point = moved_inside(point);

  const std::int64_t count = sampler.filter == Filter::nearest ? 1 : (sampler.filter == Filter::linear ? 2 : 4);
  const Value pixels = floor(point) + unsqueeze(iota(point.dtype(), count) - (count == 4 ? 1.0 : 0.0), {1});
  const Value distance = abs(pixels - point);
  const Value positions = moved_inside(pixels);
  return {min(cast(integer, positions), dimension(integer, extent - 1)),
          sampler.filter == Filter::cubic ? cubic_weight(distance) : 1.0 - distance, equal(positions, pixels)};
}

/// The space of `x`, for each axis of which there are coordinates.
Shape sampled_space(const Value& x, const Values& coordinates) {
  expect_rank(x.tensor_type(), 3);
  expect_rank(x.tensor_type(), std::ssize(coordinates) + 2, std::ssize(coordinates) + 2);
  for (const Value& along : coordinates) expect_rank(along.tensor_type(), 2, 2);
  Shape space = tail(x.shape(), 2);
  require_that(product(space) > 0, "an image without pixels is sampled");
  return space;
}

/// The pixels [batch, channels, points] that are nearest to some points.
Value nearest_pixels(const Value& x, const Values& coordinates, const Sampler& sampler) {
  const Shape space = sampled_space(x, coordinates);
  Taps taps = taps_along(sampler, coordinates[0], space[0]);
  for (std::size_t axis = 1; axis < space.size(); ++axis) {
    const Taps next = taps_along(sampler, coordinates[axis], space[axis]);
    taps.positions = taps.positions * dimension(DType::i64, space[axis]) + next.positions;
    taps.inside = taps.inside & next.inside;
  }
  const Value positions = broadcast_to(taps.positions, joined({part(x.shape(), 0, 2), {taps.positions.shape()[2]}}));
  const Value pixels = take_along(reshape(x, joined({part(x.shape(), 0, 2), {product(space)}})), positions, 2);
  return sampler.outside == Outside::zero ? select(taps.inside, pixels, Value(Tensor::zeros(x.dtype(), {}))) : pixels;
}

/// Blends the bins of each region, given their taps [regions, taps, bins] along the height and along the width.
Value pool_regions(const Value& x, const Value& images, std::vector<BlendTaps> axes, Combiner combiner) {
  const Value listed = require_shape(images, {axes[0].positions.shape()[0]}, "the batch indices");
  for (std::int64_t spare = 3; BlendTaps& taps : axes) {
    taps = {unsqueeze(taps.positions, {spare}), unsqueeze(taps.weights, {spare})};
    --spare;
  }
  return cast(x.dtype(), blend_pixels(x, cast(DType::i32, checked_below(listed, x.shape()[0])), axes, combiner));
}

/// The largest of some counts that are floats, and at least 1.
Expr most_of(const Value& counts) {
  const Value whole = cast(DType::i32, counts);
  return max(read_integer(reduce(Combiner::max, whole, axis_range(0, whole.rank()))), 1);
}

/// The position of each of the `taps` that reads no pixel. Those beyond a bin's own `count` are left out, so that one
/// large region does not slow the others, but an empty bin has a zero.
Value unread_positions(const Value& taps, const Value& count) {
  const Value is_first = equal(taps, 0);
  return cast(DType::i32, is_first | less(taps, count)) - 2.0;
}

Value scaled_boxes(const Value& regions, std::int64_t columns, double scale) {
  expect_rank(regions.tensor_type(), 2, 2);
  return widened(slice(require_shape(regions, with(regions.shape(), 1, columns), "rois"), 1, columns - 4, 4)) * scale;
}

void expect_bins(const Extents& bins) {
  if (bins.size() != 2 || bins[0] < 1 || bins[1] < 1)
    bad_argument("the pooled height and width must be two positive numbers");
}

/// The coordinates [boxes, count] from `first` to `last`, both [boxes, 1] and from 0 to 1, on an axis of `extent`.
Value spread_between(const Value& first, const Value& last, const Expr& count, const Expr& extent) {
  const DType real = first.dtype();
  const Value span = dimension(real, extent - 1);
  const Value gaps = dimension(real, count - 1);
  const Value step = (last - first) * span / gaps;
  const Value numbers = iota(real, count);
  const Value start = first * span;
  const Value inner = start + numbers * step;
  // Rounding must not take a box's end out of the image.
  const Value middle = (first + last) * 0.5;
  const Value end = select(equal(gaps, 0), middle, last) * span;
  return select(equal(numbers, gaps), end, inner);
}

Value corners_of(const Value& boxes) {
  expect_rank(boxes.tensor_type(), 3, 3);
  const Value centre = slice(boxes, 2, 0, 2);
  const Value reach = slice(boxes, 2, 2, boxes.shape()[2] - 2) / 2;
  return concat({centre - reach, centre + reach}, 2);
}

}  // namespace

Value sample_points(const Value& x, const Values& coordinates, const Sampler& sampler) {
  if (sampler.filter == Filter::nearest) return nearest_pixels(x, coordinates, sampler);
  const Shape space = sampled_space(x, coordinates);
  std::vector<BlendTaps> axes;
  for (const Value& along : broadcast(coordinates)) {
    auto [positions, weights, inside] = taps_along(sampler, along, space[axes.size()], DType::i32);
    if (sampler.outside == Outside::zero) positions = select(inside, positions, scalar(DType::i32, -1));
    axes.push_back({positions, weights});
  }
  return blend_pixels(x, iota(DType::i32, x.shape()[0]), axes);
}

Value grid_sample(const Value& x, const Value& grid, const Sampler& sampler) {
  expect_rank(x.tensor_type(), 3);
  expect_rank(grid.tensor_type(), x.rank(), x.rank());
  const std::int64_t rank = x.rank() - 2;
  const Shape space = part(grid.shape(), 1, rank + 1);
  const Value given = require_shape(grid, joined({{x.shape()[0]}, space, {rank}}), "the grid");
  // Pixels are blended in the grid's type.
  const bool exceeds_f32 = sampler.filter != Filter::nearest && x.dtype() != DType::f32 && bits_of(x.dtype()) >= 32;
  const Value points =
      reshape(exceeds_f32 ? cast(DType::f64, given) : widened(given), {x.shape()[0], product(space), rank});
  Values coordinates;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    const Value shifted = entry(points, 2, rank - 1 - axis) + 1.0;
    const Value size = dimension(points.dtype(), x.shape()[axis + 2] - (sampler.align_corners ? 1 : 0));
    coordinates.push_back(sampler.align_corners ? shifted * 0.5 * size : (shifted * size - 1.0) * 0.5);
  }
  return reshape(cast(x.dtype(), sample_points(x, coordinates, sampler)), joined({part(x.shape(), 0, 2), space}));
}

Value affine_grid(const Value& theta, const Shape& size, bool align_corners) {
  if (size.size() != 4 && size.size() != 5) bad_argument("size must have 4 or 5 entries");
  const std::int64_t rank = std::ssize(size) - 2;
  const Value maps = widened(require_shape(theta, {size[0], rank, rank + 1}, "theta"));
  const auto column = [&](std::int64_t k) {
    return reshape(entry(maps, 2, k), joined({{size[0]}, Shape(rank, 1), {rank}}));
  };
  Value grid = column(rank);
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    const Expr& extent = size[axis + 2];
    require_that(extent >= 0, "a grid of size {} is asked for", {extent});
    const Value doubled = iota(maps.dtype(), extent) * 2.0 + (align_corners ? 0.0 : 1.0);
    const Value places = doubled / dimension(maps.dtype(), align_corners ? max(extent - 1, 1) : extent) - 1.0;
    const Value slope = column(rank - 1 - axis);
    grid = grid + along_axis(places, axis + 1, rank + 2) * slope;
  }
  return cast(theta.dtype(), grid);
}

Value roi_align(const Value& x, const Value& boxes, const Value& images, const Extents& bins, double scale,
                std::int64_t samples, bool average, bool half_pixel) {
  expect_bins(bins);
  const Value corners = scaled_boxes(boxes, 4, scale) - (half_pixel ? 0.5 : 0.0);

  expect_rank(x.tensor_type(), 4, 4);
  require_that(corners.shape()[0] == 0 || x.shape()[2] * x.shape()[3] > 0, "an image without pixels is sampled");
  const DType real = corners.dtype();
  const auto corner = [&](std::int64_t column) { return unsqueeze(slice(corners, 1, column, 1), {2}); };
  Values sizes;
  Values counts;
  Shape most;
  for (const std::int64_t axis : {0, 1}) {
    const Value size = corner(3 - axis) - corner(1 - axis);
    sizes.push_back((half_pixel ? size : max(size, 1.0)) / static_cast<double>(bins[axis]));
    counts.push_back(samples > 0 ? dimension(real, samples) : apply(Op::ceil, {sizes.back()}));
    most.push_back(samples > 0 ? samples : most_of(counts.back()));
  }
  std::vector<BlendTaps> axes;
  for (const std::int64_t axis : {0, 1}) {
    const Value sample = unsqueeze(iota(real, most[axis]), {1});
    const Value steps = (sample + 0.5) * sizes[axis] / counts[axis];
    const Value starts = corner(1 - axis);
    const Value places = starts + iota(real, bins[axis]) * sizes[axis] + steps;
    const Expr& extent = x.shape()[axis + 2];
    Value counted = less(sample, counts[axis]);
    counted = counted & less_equal(scalar(real, -1), places);
    counted = counted & less_equal(places, dimension(real, extent));
    const Expr& regions = places.shape()[0];
    const Taps taps =
        taps_along({.outside = Outside::edge}, reshape(places, {regions, most[axis] * bins[axis]}), extent, DType::i32);
    const Shape each{regions, 1, most[axis] * bins[axis]};
    const Value unread = reshape(broadcast_to(unread_positions(sample, counts[axis]), places.shape()), each);
    const Value positions = select(reshape(counted, each), taps.positions, unread);
    const Shape shape{regions, 2 * most[axis], bins[axis]};
    const Value weights = cast(accumulator_of(x.dtype()), average ? taps.weights / counts[axis] : taps.weights);
    axes.push_back({reshape(positions, shape), reshape(weights, shape)});
  }
  return pool_regions(x, images, axes, average ? Combiner::sum : Combiner::max);
}

Value crop_and_resize(const Value& x, const Value& boxes, const Value& images, const Shape& size, bool nearest,
                      double extrapolation) {
  expect_rank(x.tensor_type(), 4, 4);
  expect_rank(images.tensor_type(), 1, 1);
  expect_count(size.size(), 2, "sizes of a crop");
  require_that(size[0] > 0 && size[1] > 0, "a crop cannot be {} by {}", size);
  const Shape& shape = x.shape();
  const Value corners = widened(require_shape(boxes, {images.shape()[0], 4}, "rois"));
  Value inside = scalar(DType::boolean, 1);
  std::vector<BlendTaps> axes;
  for (const std::int64_t axis : {0, 1}) {
    const Value first = slice(corners, 1, axis, 1);
    const Value wanted = spread_between(first, slice(corners, 1, axis + 2, 1), size[axis], shape[axis + 2]);
    const Value place = unsqueeze(wanted, {1, 3 - axis});
    const Value last = dimension(place.dtype(), shape[axis + 2] - 1);
    inside = inside & less_equal(scalar(place.dtype(), 0), place);
    inside = inside & less_equal(place, last);
    const Value before = floor(place);
    const Value fraction = place - before;
    if (nearest) {
      const Value closest = before + cast(place.dtype(), ~less(fraction, 0.5));
      axes.push_back({cast(DType::i32, closest), full(place.dtype(), place.shape(), 1)});
    } else {
      const Value both = concat({before, apply(Op::ceil, {place})}, 1);
      axes.push_back({cast(DType::i32, both), concat({1.0 - fraction, fraction}, 1)});
    }
  }
  const Value crops = blend_pixels(x, cast(DType::i32, checked_below(images, shape[0])), axes);
  return cast(x.dtype(), select(inside, crops, scalar(crops.dtype(), extrapolation)));
}

Value max_roi_pool(const Value& x, const Value& regions, const Extents& bins, double scale) {
  expect_bins(bins);
  const Value scaled = scaled_boxes(regions, 5, scale);
  const Value rounded = floor(abs(scaled) + 0.5);
  const Value negated = -rounded;
  const Value boxes = select(less(scaled, 0.0), negated, rounded);
  const Value images = cast(DType::i64, entry(regions, 1, 0));
  expect_rank(x.tensor_type(), 4, 4);
  const DType real = boxes.dtype();
  const auto corner = [&](std::int64_t column) { return unsqueeze(slice(boxes, 1, column, 1), {2}); };
  std::vector<BlendTaps> axes;
  for (const std::int64_t axis : {0, 1}) {
    const Value start = corner(1 - axis);
    const Value size = max(corner(3 - axis) - start + 1.0, 1.0) / static_cast<double>(bins[axis]);
    const Value bin = iota(real, bins[axis]);
    const Value first = max(floor(bin * size) + start, 0.0);
    const Value end = apply(Op::ceil, {(bin + 1.0) * size}) + start;
    const Value length = min(end, dimension(real, x.shape()[axis + 2])) - first;
    const Value taps = unsqueeze(iota(real, most_of(length)), {1});
    const Value pixels = cast(DType::i32, first + taps);
    const Value unread = unread_positions(taps, length);
    const Value positions = select(less(taps, length), pixels, unread);
    axes.push_back({positions, full(accumulator_of(x.dtype()), positions.shape(), 1)});
  }
  return pool_regions(x, images, axes, Combiner::max);
}

Value non_max_suppression(const Value& boxes, const Value& scores, const Value& most_per_class,
                          const Value& most_overlap, const Value& score_to_exceed, bool centred) {
  const auto limit = [](const Value& given, DType dtype, double fallback) {
    return given && !product(given.shape()).is(0) ? reshape(cast(dtype, given), {}) : scalar(dtype, fallback);
  };
  const Value real = cast(DType::f32, boxes);
  return suppress_boxes(centred ? corners_of(real) : real, cast(DType::f32, scores),
                        limit(most_per_class, DType::i64, 0), limit(most_overlap, DType::f32, 0),
                        limit(score_to_exceed, DType::f32, NAN));
}

}  // namespace isomorph
