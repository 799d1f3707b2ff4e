#include "ops/library/sampling.h"

#include "ops/control.h"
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

/// Combines each tap of `a` with each of `b`.
Value crossed(Op op, const Value& a, const Value& b) {
  const Value all = apply(op, {unsqueeze(a, {2}), unsqueeze(b, {1})});
  const Shape& shape = all.shape();
  return reshape(all, {shape[0], shape[1] * shape[2], shape[3]});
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

/// The weighted pixels [batch, channels, taps, points] that add up to `x` at some points.
Value terms_at(const Value& x, const Values& coordinates, const Sampler& sampler) {
  const Shape space = sampled_space(x, coordinates);
  Taps taps = taps_along(sampler, coordinates[0], space[0]);
  for (std::size_t axis = 1; axis < space.size(); ++axis) {
    const Taps next = taps_along(sampler, coordinates[axis], space[axis]);
    taps = {crossed(Op::add, taps.positions * dimension(DType::i64, space[axis]), next.positions),
            crossed(Op::multiply, taps.weights, next.weights), crossed(Op::bit_and, taps.inside, next.inside)};
  }
  const Shape shape = joined({part(x.shape(), 0, 2), tail(taps.positions.shape(), 1)});
  const Expr reads = shape[2] * shape[3];
  const Value positions = broadcast_to(reshape(taps.positions, {shape[0], 1, reads}), {shape[0], shape[1], reads});
  const Value pixels = reshape(take_along(reshape(x, {shape[0], shape[1], product(space)}), positions, 2), shape);
  const Value weighted =
      sampler.filter == Filter::nearest ? pixels : cast(taps.weights.dtype(), pixels) * unsqueeze(taps.weights, {1});
  if (sampler.outside != Outside::zero) return weighted;
  return select(unsqueeze(taps.inside, {1}), weighted, Value(Tensor::zeros(weighted.dtype(), {})));
}

/// Stacks what `pool` gives for each region, from its image [1, channels, height, width] and its box
/// (left, top, right, bottom). Regions differ in how many pixels they read, so they are taken one by one.
Value pool_regions(const Value& x, const Value& boxes, const Value& images,
                   const std::function<Value(const Value&, const Value&)>& pool) {
  expect_rank(x.tensor_type(), 4, 4);
  const Expr count = boxes.shape()[0];
  const Value numbers = checked_below(require_shape(images, {count}, "the batch indices"), x.shape()[0]);
  const Value pixels = widened(x);
  const auto step = [&](const Expr& region, const Values& /*carried*/) {
    const Value image = slice(pixels, 0, read_integer(row_of(numbers, region)), 1);
    return Trip{.collected = {pool(image, row_of(boxes, region))}};
  };
  return cast(x.dtype(), loop({count, {}, {}, 1, step}).stacked(0));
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
  if (sampler.filter == Filter::nearest) return squeeze(terms_at(x, coordinates, sampler), {2});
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

  // The coordinates [bins, samples] along one axis.
  const auto samples_along = [&](const Value& box, std::int64_t axis) {
    const Value start = entry(box, 0, 1 - axis);
    const Value size = entry(box, 0, 3 - axis) - start;
    const Value bin = (half_pixel ? size : max(size, 1.0)) / static_cast<double>(bins[axis]);
    const Expr count = samples > 0 ? samples : max(read_integer(cast(DType::i32, apply(Op::ceil, {bin}))), 0);
    const Value within = (iota(bin.dtype(), count) + 0.5) * bin;
    const Value steps = within / dimension(bin.dtype(), count);
    return start + unsqueeze(iota(bin.dtype(), bins[axis]), {1}) * bin + steps;
  };
  return pool_regions(x, corners, images, [&](const Value& image, const Value& box) {
    const Values along{samples_along(box, 0), samples_along(box, 1)};
    const Shape points{along[0].shape()[1], along[1].shape()[1], bins[0], bins[1]};
    const Expr per_bin = points[0] * points[1];
    Values coordinates;
    Value near = scalar(DType::boolean, 1);
    for (std::int64_t axis = 0; axis < 2; ++axis) {
      const Value spread = broadcast_to(unsqueeze(transpose(along[axis], {1, 0}), {1 - axis, 3 - axis}), points);
      const Value& place = coordinates.emplace_back(reshape(spread, {1, product(points)}));
      near = near & less_equal(scalar(place.dtype(), -1), place);
      near = near & less_equal(place, dimension(place.dtype(), image.shape()[axis + 2]));
    }
    const Value zero = scalar(image.dtype(), 0);
    const Value terms = select(near, terms_at(image, coordinates, {.outside = Outside::edge}), zero);
    const Value by_bin = reshape(terms, {image.shape()[1], per_bin * 4, bins[0], bins[1]});
    const Value pooled = squeeze(reduce(average ? Combiner::sum : Combiner::max, by_bin, {1}), {1});
    if (average) return pooled / dimension(pooled.dtype(), max(per_bin, 1));
    return select(dimension(DType::boolean, per_bin), pooled, zero);
  });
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
  return pool_regions(x, boxes, images, [&](const Value& image, const Value& box) {
    const Value lowest = scalar(image.dtype(), -HUGE_VAL);
    Value pooled = squeeze(image, {0});
    for (std::int64_t axis = 0; axis < 2; ++axis) {
      const Value start = entry(box, 0, 1 - axis);
      const Value size = max(entry(box, 0, 3 - axis) - start + 1.0, 1.0) / static_cast<double>(bins[axis]);
      const Value bin = iota(box.dtype(), bins[axis]);
      const Value pixel = unsqueeze(iota(box.dtype(), image.shape()[axis + 2]), {1}) - start;
      const Value from_start = less_equal(floor(bin * size), pixel);
      const Value inside = from_start & less(pixel, apply(Op::ceil, {(bin + 1.0) * size}));
      // [channels, pixels, other] becomes [channels, other, bins].
      const Value mask = unsqueeze(inside, {1});
      pooled = squeeze(reduce(Combiner::max, select(mask, unsqueeze(pooled, {3}), lowest), {1}), {1});
    }
    return select(equal(pooled, lowest), scalar(image.dtype(), 0), pooled);
  });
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
