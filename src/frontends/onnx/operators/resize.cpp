// Resize works on one axis at a time. The positions and weights of each are formulas, which fold when sizes are fixed.

#include <fmt/core.h>

#include <cmath>

#include "frontends/onnx/node.h"
#include "ops/broadcast.h"
#include "ops/primitives/check.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/reduce.h"

namespace isomorph {

namespace {

enum class Filter : std::uint8_t { nearest, linear, cubic };
enum class Mapping : std::uint8_t { half_pixel, symmetric, pytorch, align_corners, asymmetric, tf_half_pixel, crop };
/// `by_direction`, the rule before opset 11, rounds down when enlarging and up when shrinking.
enum class Rounding : std::uint8_t { prefer_floor, prefer_ceil, floor, ceil, by_direction };

struct Method {
  Filter filter;
  Mapping mapping = Mapping::asymmetric;
  Rounding rounding = Rounding::by_direction;
  double cubic_coefficient = -0.75;
  bool antialias = false;
  bool exclude_outside = false;
  double extrapolation = 0;
};

/// What happens to one axis. The Values are scalars.
struct Stretch {
  std::int64_t axis;
  Expr from;
  Expr to;
  Value scale;
  std::int64_t whole_factor = 0;  ///< The scale, if it is known to be a whole number.
  Value crop_start;
  Value crop_end;
};

/// The position in the operand of each element of the result.
Value source_positions(const Method& method, const Stretch& stretch, DType real) {
  const Value at = iota(real, stretch.to);
  const Value scale = cast(real, stretch.scale);
  const auto size = [&](const Expr& extent) { return dimension(real, extent); };
  const auto half_pixel = [&] { return (at + 0.5) / scale - 0.5; };
  const auto unless_single = [&](const Value& positions, const Value& single) {
    return select(dimension(DType::boolean, select(stretch.to == 1, 1, 0)), single, positions);
  };
  const auto spread_over = [&](const Value& length) {
    return apply(Op::divide, {at * length, size(max(stretch.to - 1, 1))});
  };
  switch (method.mapping) {
    case Mapping::half_pixel: return half_pixel();
    case Mapping::pytorch: return unless_single(half_pixel(), scalar(real, 0));
    case Mapping::asymmetric: return at / scale;
    case Mapping::tf_half_pixel: return (at + 0.5) / scale;
    case Mapping::align_corners: return spread_over(size(stretch.from - 1));
    case Mapping::symmetric: {
      const Value width = size(stretch.from);
      const Value covered = apply(Op::divide, {size(stretch.to), scale * width});
      const Value offset = (1 - covered) * width / 2;
      return (at + 0.5) / scale + offset - 0.5;
    }
    case Mapping::crop: break;
  }
  const Value last = size(stretch.from - 1);
  const Value start = cast(real, stretch.crop_start) * last;
  const Value length = cast(real, stretch.crop_end - stretch.crop_start) * last;
  const Value middle = length / 2;
  return unless_single(spread_over(length), middle) + start;
}

Value rounded(Rounding rounding, const Value& positions, const Value& scale) {
  const auto ceil = [](const Value& x) { return apply(Op::ceil, {x}); };
  const auto up_from = [&](double threshold) {
    const Value whole = floor(positions);
    return whole + cast(whole.dtype(), less(threshold, positions - whole));
  };
  // A tie stays one though the scale was rounded.
  constexpr double slack = 1e-6;
  switch (rounding) {
    case Rounding::prefer_floor: return up_from(0.5 + slack);
    case Rounding::prefer_ceil: return up_from(0.5 - slack);
    case Rounding::floor: return floor(positions);
    case Rounding::ceil: return ceil(positions);
    case Rounding::by_direction: break;
  }
  return apply(Op::select, {less(scale, 1), ceil(positions), floor(positions)});
}

/// Whether nearest resizing by a whole factor just repeats each element.
bool repeats(const Method& method, std::int64_t factor) {
  const bool rounds_down = method.rounding == Rounding::floor || method.rounding == Rounding::by_direction;
  const bool rounds_off = method.rounding == Rounding::prefer_floor || method.rounding == Rounding::prefer_ceil;
  if (method.filter != Filter::nearest || factor < 1) return false;
  if (method.mapping == Mapping::asymmetric)
    return rounds_down || (factor == 2 && method.rounding == Rounding::prefer_floor);
  return method.mapping == Mapping::tf_half_pixel ? rounds_down : method.mapping <= Mapping::pytorch && rounds_off;
}

Value filter_weights(const Method& method, const Value& distance) {
  if (method.filter == Filter::linear) return max(1 - distance, 0);
  const double a = method.cubic_coefficient;
  const Value near = (distance * (a + 2) - (a + 3)) * distance * distance + 1;
  const Value far = (((distance - 5) * distance + 8) * distance - 4) * a;
  const Value beyond_one = select(less(distance, 2), far, scalar(distance.dtype(), 0));
  return select(less(distance, 1), near, beyond_one);
}

Value interpolate(const Method& method, const Stretch& stretch, const Value& x, const Value& positions) {
  const DType real = x.dtype();
  const int radius = method.filter == Filter::linear ? 1 : 2;
  // Antialiasing widens the filter by as much as the axis shrinks.
  const Value squash = method.antialias ? min(cast(real, stretch.scale), 1) : scalar(real, 1);
  const Expr reach = clamp(read_integer(cast(DType::i64, apply(Op::ceil, {radius / squash}))), 1, 1 << 24);
  const Value first = apply(Op::subtract, {floor(positions), dimension(real, reach - 1)});
  const Value taps = apply(Op::add, {unsqueeze(first, {1}), iota(real, 2 * reach)});
  Value weights = filter_weights(method, abs(taps - unsqueeze(positions, {1})) * squash);
  if (method.exclude_outside) {
    const Value inside = apply(Op::bit_and, {less(-1, taps), less(taps, dimension(real, stretch.from))});
    weights = select(inside, weights, scalar(real, 0));
  }
  if (method.exclude_outside || method.antialias) {
    const Value total = reduce(Combiner::sum, weights, {1});
    weights = weights / select(equal(total, 0), scalar(real, 1), total);
  }
  return emit(Interpolate{stretch.axis}, {x, cast(DType::i32, first), weights});
}

Value resize_axis(const Method& method, const Stretch& stretch, const Value& x, const Value& positions) {
  require_that(stretch.from > 0 || stretch.to == 0, "an empty axis cannot be resized to {}", {stretch.to});
  if (method.filter != Filter::nearest) return interpolate(method, stretch, x, positions);
  const Value nearest = max(cast(DType::i32, rounded(method.rounding, positions, stretch.scale)), 0);
  return take(x, min(nearest, dimension(DType::i32, stretch.from - 1)), stretch.axis);
}

Value resize(const Method& method, const Value& input, const std::vector<Stretch>& stretches) {
  // Positions are worked out in f32, as ONNX Runtime does, since their rounding decides which element is nearest.
  const bool blends = method.filter != Filter::nearest;
  const DType real = blends && bits_of(input.dtype()) >= 32 && input.dtype() != DType::f32 ? DType::f64 : DType::f32;
  Value x = blends ? cast(real, input) : input;
  Value outside;
  std::vector<std::int64_t> factors(x.rank(), 1);
  for (const Stretch& stretch : stretches) {
    const bool is_unchanged = stretch.whole_factor == 1 && method.mapping != Mapping::crop;
    if (is_unchanged || repeats(method, stretch.whole_factor)) {
      factors[stretch.axis] = stretch.whole_factor;
      continue;
    }
    const Value positions = source_positions(method, stretch, real);
    x = resize_axis(method, stretch, x, positions);
    if (method.mapping != Mapping::crop) continue;
    const Value beyond = apply(Op::bit_or, {less(positions, 0), less(dimension(real, stretch.from - 1), positions)});
    const Value mask = along_axis(beyond, stretch.axis, x.rank());
    outside = outside ? outside | mask : mask;
  }
  if (!product(shape_of(factors)).is(1)) x = emit(Repeat{factors}, {x});
  if (outside) x = select(outside, scalar(x.dtype(), method.extrapolation), x);
  return cast(input.dtype(), blends && !is_float(input.dtype()) ? apply(Op::round, {x}) : x);
}

Expr floor_to_size(const Value& size) { return max(read_integer(cast(DType::i64, size)), 0); }

Stretch by_scale(std::int64_t axis, const Expr& extent, double scale) {
  if (!(scale > 0 && scale < 1 << 24)) invalid(fmt::format("a scale cannot be {}", scale));
  Stretch stretch{axis, extent, {}, scalar(DType::f32, scale)};
  int exponent = 0;
  if (scale == std::trunc(scale)) {
    stretch.whole_factor = static_cast<std::int64_t>(scale);
    stretch.to = extent * stretch.whole_factor;
  } else if (std::frexp(scale, &exponent) == 0.5 && exponent > -24) {
    stretch.to = extent / (1 << (1 - exponent));
  } else {
    stretch.to = floor_to_size(dimension(DType::f32, extent) * scale);
  }
  return stretch;
}

Stretch to_size(std::int64_t axis, const Expr& extent, const Expr& size) {
  require_that(size >= 0, "an axis cannot be resized to {}", {size});
  const Value scale = apply(Op::divide, {dimension(DType::f32, size), dimension(DType::f32, extent)});
  const auto factor = missing_extent({size}, {extent}).as_integer();
  return {axis, extent, size, scale, factor && size.same_as(extent * *factor) ? *factor : 0};
}

void expect_one_each(std::int64_t count, const Axes& axes) {
  if (count != std::ssize(axes)) invalid(fmt::format("{} scales or sizes are given for {} axes", count, axes.size()));
}

std::vector<Stretch> by_scales(const Value& x, const Axes& axes, const Tensor& scales) {
  if (!is_float(scales.dtype())) bad_type("the scales should be floats");
  expect_one_each(scales.count(), axes);
  std::vector<Stretch> stretches;
  for (const std::int64_t axis : axes)
    stretches.push_back(by_scale(axis, x.shape()[axis], scales.real_at(std::ssize(stretches))));
  return stretches;
}

/// With `keep`, every axis takes the smallest or the largest of the scales that the sizes ask for.
std::vector<Stretch> to_sizes(const Value& x, const Axes& axes, const Shape& sizes, std::optional<Op> keep) {
  expect_one_each(std::ssize(sizes), axes);
  std::vector<Stretch> stretches;
  Value common;
  for (const std::int64_t axis : axes) {
    const Expr& extent = x.shape()[axis];
    const Expr& size = sizes[stretches.size()];
    // Sizes that are fed or computed hardly ever change an image's batch or channels.
    const bool stays = !keep && axis < 2 && x.rank() >= 4 && try_assume(size == extent);
    const Value& scale = stretches.emplace_back(to_size(axis, extent, stays ? extent : size)).scale;
    if (keep) common = common ? apply(*keep, {common, scale}) : scale;
  }
  if (!keep) return stretches;
  for (Stretch& stretch : stretches) {
    stretch = {stretch.axis, stretch.from, floor_to_size(dimension(DType::f32, stretch.from) * common + 0.5), common};
  }
  return stretches;
}

/// Some exporters write an omitted input as an empty tensor.
bool is_given(const OnnxNode& node, std::size_t position) {
  return node.optional_input(position) && !contains(node.constant_shape(position), 0);
}

Value import_resize(const OnnxNode& node) {
  const Value x = node.input(0);
  const Method method{
      static_cast<Filter>(node.choice("mode", {"nearest", "linear", "cubic"})),
      static_cast<Mapping>(node.choice("coordinate_transformation_mode",
                                       {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                        "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
      static_cast<Rounding>(node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
      node.real("cubic_coeff_a", -0.75),
      node.flag("antialias"),
      node.flag("exclude_outside"),
      node.real("extrapolation_value", 0)};
  const std::array<std::optional<Op>, 3> policies{std::nullopt, Op::min, Op::max};
  const auto keep = policies[node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"})];
  const Axes axes = normalize_axes(node.integers("axes", axis_range(0, x.rank())), x.rank());
  const bool has_sizes = is_given(node, 3);
  if (has_sizes == is_given(node, 2)) invalid("either scales or sizes must be given, and not both");
  std::vector<Stretch> stretches =
      has_sizes ? to_sizes(x, axes, node.integer_input(3), keep) : by_scales(x, axes, node.constant_input(2));

  if (method.mapping == Mapping::crop) {
    const std::int64_t count = std::ssize(axes);
    const Value region = require_shape(widened(node.input(1)), {2 * count}, "the region to crop");
    for (std::int64_t i = 0; i < count; ++i) {
      stretches[i].crop_start = slice(region, 0, i, 1);
      stretches[i].crop_end = slice(region, 0, count + i, 1);
    }
  }
  return resize(method, x, stretches);
}

Value upsample(const OnnxNode& node, const Tensor& scales) {
  const Value x = node.input(0);
  const bool is_nearest = node.choice("mode", {"nearest", "linear", "bilinear"}) == 0;
  return resize({is_nearest ? Filter::nearest : Filter::linear}, x, by_scales(x, axis_range(0, x.rank()), scales));
}

void import_resizing(OnnxTable& onnx) {
  const auto by_input = [](const OnnxNode& node) { return upsample(node, node.constant_input(1)); };
  onnx.add("Upsample", Since{7}, [](const OnnxNode& node) {
    const std::vector<float> scales = node.reals("scales");
    return upsample(node, Tensor::of(DType::f32, {std::ssize(scales)}, scales));
  });
  onnx.add("Upsample", Since{9}, by_input);
  onnx.add("Resize", Since{10}, by_input);
  onnx.add("Resize", Since{11}, import_resize);
}

const bool registered = register_onnx(import_resizing);

}  // namespace

}  // namespace isomorph
