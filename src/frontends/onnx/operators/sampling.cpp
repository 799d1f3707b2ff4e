// Operators that read images at computed places, and Col2Im.

#include <cmath>

#include "frontends/onnx/operators/window.h"
#include "ops/broadcast.h"
#include "ops/control.h"
#include "ops/library/sampling.h"
#include "ops/primitives/check.h"
#include "ops/primitives/contraction.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"

namespace isomorph {
namespace {

using Values = std::vector<Value>;

/// Entry `position` along `axis`, without that axis.
Value entry(const Value& x, std::int64_t axis, std::int64_t position) {
  return squeeze(slice(x, axis, position, 1), {axis});
}

Value grid_sample(const OnnxNode& node, std::size_t filter) {
  const Value x = node.input(0);
  expect_rank(x.tensor_type(), 3);
  expect_rank(node.input(1).tensor_type(), x.rank(), x.rank());
  const std::int64_t rank = x.rank() - 2;
  const Shape space = part(node.input(1).shape(), 1, rank + 1);
  const Value given = require_shape(node.input(1), joined({{x.shape()[0]}, space, {rank}}), "the grid");
  const Sampler sampler{Sampler::Filter(filter),
                        Sampler::Outside(node.choice("padding_mode", {"zeros", "border", "reflection"})),
                        node.flag("align_corners")};
  // Pixels are blended in the grid's type.
  const bool exceeds_f32 =
      sampler.filter != Sampler::Filter::nearest && x.dtype() != DType::f32 && bits_of(x.dtype()) >= 32;
  const Value grid =
      reshape(exceeds_f32 ? cast(DType::f64, given) : widened(given), {x.shape()[0], product(space), rank});
  Values coordinates;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    const Value shifted = entry(grid, 2, rank - 1 - axis) + 1.0;
    const Value size = dimension(grid.dtype(), x.shape()[axis + 2] - (sampler.mirror_at_centres ? 1 : 0));
    coordinates.push_back(sampler.mirror_at_centres ? shifted * 0.5 * size : (shifted * size - 1.0) * 0.5);
  }
  return reshape(cast(x.dtype(), sampler.sample(x, coordinates)), joined({part(x.shape(), 0, 2), space}));
}

Value affine_grid(const OnnxNode& node) {
  const Shape size = node.integer_input(1);
  if (size.size() != 4 && size.size() != 5) invalid("size must have 4 or 5 entries");
  const std::int64_t rank = std::ssize(size) - 2;
  const Value theta = widened(require_shape(node.input(0), {size[0], rank, rank + 1}, "theta"));
  const auto column = [&](std::int64_t k) {
    return reshape(entry(theta, 2, k), joined({{size[0]}, Shape(rank, 1), {rank}}));
  };
  const bool align_corners = node.flag("align_corners");
  Value grid = column(rank);
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    const Expr& extent = size[axis + 2];
    require_that(extent >= 0, "a grid of size {} is asked for", {extent});
    const Value doubled = iota(theta.dtype(), extent) * 2.0 + (align_corners ? 0.0 : 1.0);
    const Value places = doubled / dimension(theta.dtype(), align_corners ? max(extent - 1, 1) : extent) - 1.0;
    const Value slope = column(rank - 1 - axis);
    grid = grid + along_axis(places, axis + 1, rank + 2) * slope;
  }
  return cast(node.input(0).dtype(), grid);
}

/// Stacks what `pool` gives for each region, from its image [1, channels, height, width] and its box
/// (left, top, right, bottom). Regions differ in how many pixels they read, so they are taken one by one.
Value pool_regions(const Value& x, const Value& boxes, const Value& images,
                   const std::function<Value(const Value&, const Value&)>& pool) {
  expect_rank(x.tensor_type(), 4, 4);
  const Expr count = boxes.shape()[0];
  const Value numbers = require_shape(images, {count}, "the batch indices");
  const Value pixels = widened(x);
  const auto step = [&](const Expr& region, const Values& /*carried*/) {
    const Value image = slice(pixels, 0, read_integer(row_of(numbers, region)), 1);
    return Trip{.collected = {pool(image, row_of(boxes, region))}};
  };
  return cast(x.dtype(), loop({count, {}, {}, 1, step}).stacked(0));
}

Value scaled_boxes(const OnnxNode& node, std::int64_t columns) {
  const Value rois = node.input(1);
  expect_rank(rois.tensor_type(), 2, 2);
  const Value boxes = slice(require_shape(rois, with(rois.shape(), 1, columns), "rois"), 1, columns - 4, 4);
  return widened(boxes) * node.real("spatial_scale", 1);
}

Value roi_align(const OnnxNode& node, bool half_pixel) {
  const Extents bins{node.integer("output_height", 1), node.integer("output_width", 1)};
  if (bins[0] < 1 || bins[1] < 1) invalid("output_height and output_width must be positive");
  const std::int64_t ratio = node.integer("sampling_ratio", 0);
  const bool average = node.choice("mode", {"avg", "max"}) == 0;
  const Value boxes = scaled_boxes(node, 4) - (half_pixel ? 0.5 : 0.0);

  // The coordinates [bins, samples] along one axis.
  const auto samples_along = [&](const Value& box, std::int64_t axis) {
    const Value start = entry(box, 0, 1 - axis);
    const Value size = entry(box, 0, 3 - axis) - start;
    const Value bin = (half_pixel ? size : max(size, 1.0)) / static_cast<double>(bins[axis]);
    const Expr count = ratio > 0 ? ratio : max(read_integer(cast(DType::i32, apply(Op::ceil, {bin}))), 0);
    const Value within = (iota(bin.dtype(), count) + 0.5) * bin;
    const Value steps = within / dimension(bin.dtype(), count);
    return start + unsqueeze(iota(bin.dtype(), bins[axis]), {1}) * bin + steps;
  };
  return pool_regions(node.input(0), boxes, node.input(2), [&](const Value& image, const Value& box) {
    const Values along{samples_along(box, 0), samples_along(box, 1)};
    const Shape points{along[0].shape()[1], along[1].shape()[1], bins[0], bins[1]};
    const Expr samples = points[0] * points[1];
    Values coordinates;
    Value near = scalar(DType::boolean, 1);
    for (std::int64_t axis = 0; axis < 2; ++axis) {
      const Value spread = broadcast_to(unsqueeze(transpose(along[axis], {1, 0}), {1 - axis, 3 - axis}), points);
      const Value& place = coordinates.emplace_back(reshape(spread, {1, product(points)}));
      near = near & less_equal(scalar(place.dtype(), -1), place);
      near = near & less_equal(place, dimension(place.dtype(), image.shape()[axis + 2]));
    }
    const Value zero = scalar(image.dtype(), 0);
    const Value terms = select(near, Sampler{.outside = Sampler::Outside::edge}.terms(image, coordinates), zero);
    const Value by_bin = reshape(terms, {image.shape()[1], samples * 4, bins[0], bins[1]});
    const Value pooled = squeeze(reduce(average ? Combiner::sum : Combiner::max, by_bin, {1}), {1});
    if (average) return pooled / dimension(pooled.dtype(), max(samples, 1));
    return select(dimension(DType::boolean, samples), pooled, zero);
  });
}

Value max_roi_pool(const OnnxNode& node) {
  const Extents bins = node.integers("pooled_shape");
  if (bins.size() != 2 || bins[0] < 1 || bins[1] < 1) invalid("pooled_shape must be two positive numbers");
  const Value scaled = scaled_boxes(node, 5);
  const Value rounded = floor(abs(scaled) + 0.5);
  const Value negated = -rounded;
  const Value boxes = select(less(scaled, 0.0), negated, rounded);
  const Value images = cast(DType::i64, entry(node.input(1), 1, 0));
  return pool_regions(node.input(0), boxes, images, [&](const Value& image, const Value& box) {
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

Value deform_conv(const OnnxNode& node) {
  const Window window = read_conv_window(node, 0, 1);
  const std::int64_t groups = node.integer("group", 1);
  const std::int64_t offset_groups = node.integer("offset_group", 1);
  if (groups < 1 || offset_groups < 1) invalid("group and offset_group must be positive");
  const Value weights = widened(node.input(1));
  const Expr channels = weights.shape()[1] * groups;
  const Value x = widened(require_shape(node.input(0), with(node.input(0).shape(), 1, channels), "X"));
  const std::int64_t rank = x.rank() - 2;
  const Shape space = window.positions(tail(x.shape(), 2));
  const Expr& batch = x.shape()[0];
  const Expr taps = product(shape_of(window.taps));
  const Expr rows = batch * offset_groups;
  const Expr points = taps * product(space);

  const Value given = require_shape(node.input(2), joined({{batch, taps * offset_groups * rank}, space}), "offset");
  const Value offsets = reshape(widened(given), joined({{rows}, shape_of(window.taps), {rank}, space}));
  Values coordinates;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    const Value tap = along_axis(iota(x.dtype(), window.taps[axis]), axis, 2 * rank) * double(window.dilations[axis]);
    const Value position = along_axis(iota(x.dtype(), space[axis]), axis, rank) * double(window.strides[axis]);
    const Value regular = tap + position - scalar(x.dtype(), double(window.before[axis].payload()));
    coordinates.push_back(reshape(entry(offsets, rank + 1, axis) + regular, {rows, points}));
  }
  const Value images = reshape(x, joined({{rows, channels / offset_groups}, tail(x.shape(), 2)}));
  Value columns = Sampler().sample(images, coordinates);
  if (const Value mask = node.optional_input(4)) {
    const Value fitted = require_shape(mask, joined({{batch, taps * offset_groups}, space}), "mask");
    columns = columns * reshape(widened(fitted), {rows, 1, points});
  }
  const Expr depth = weights.shape()[1] * taps;
  const Value filters = reshape(weights, {groups, weights.shape()[0] / groups, depth});
  Value result = reshape(matmul(filters, reshape(columns, {batch, groups, depth, product(space)})),
                         joined({{batch, weights.shape()[0]}, space}));
  if (const Value bias = node.optional_input(3)) result = result + along_axis(widened(bias), 1, x.rank());
  return cast(node.input(0).dtype(), result);
}

Value col2im(const OnnxNode& node) {
  const Value x = node.input(0);
  expect_rank(x.tensor_type(), 3, 3);
  const Shape space = node.integer_input(1);
  const Window window = read_window(node, space, node.constant_integers(2));
  const Shape blocks = window.positions(space);
  const Expr taps = product(shape_of(window.taps));
  const Shape planes{x.shape()[0], x.shape()[1] / taps};
  const Value fitted = require_shape(x, {planes[0], planes[1] * taps, product(blocks)}, "the input");
  const Value columns = reshape(widened(fitted), joined({{product(planes), taps}, blocks}));
  const Value sums =
      emit(OverlapAdd{window.taps, window.strides, window.dilations, window.before, space, 1}, {columns});
  return cast(x.dtype(), reshape(sums, joined({planes, space})));
}

void import_sampling(OnnxTable& onnx) {
  onnx.add("GridSample", Since{16}, [](const OnnxNode& node) {
    return grid_sample(node, node.choice("mode", {"bilinear", "nearest", "bicubic"}));
  });
  onnx.add("GridSample", Since{20},
           [](const OnnxNode& node) { return grid_sample(node, node.choice("mode", {"linear", "nearest", "cubic"})); });
  onnx.add("AffineGrid", Since{20}, affine_grid);
  onnx.add("RoiAlign", Since{10}, [](const OnnxNode& node) { return roi_align(node, false); });
  onnx.add("RoiAlign", Since{16}, [](const OnnxNode& node) {
    return roi_align(node, node.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0);
  });
  onnx.add("MaxRoiPool", Since{1}, max_roi_pool);
  onnx.add("DeformConv", Since{19}, deform_conv);
  onnx.add("Col2Im", Since{18}, col2im, "Not bool or strings.");
}

const bool registered = register_onnx(import_sampling);

}  // namespace
}  // namespace isomorph
