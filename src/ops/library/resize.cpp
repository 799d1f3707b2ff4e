// Resizing works on one axis at a time. The positions and weights of each are formulas, which fold when sizes are
// fixed.

#include "ops/either.h"
#include "ops/library/parts.h"
#include "ops/library/sampling.h"
#include "ops/lists.h"
#include "ops/primitives/pick.h"

namespace isomorph {
namespace {

using Mapping = ResizeOptions::Mapping;
using Rounding = ResizeOptions::Rounding;

/// What happens to one axis. The Values are scalars.
struct Stretch {
  std::int64_t axis;
  Expr from;
  Expr to;
  Value scale;
  std::int64_t whole_factor = 0;  ///< The scale, if it is known to be a whole number.
  /// When a run may find that nothing happens, and should not pay for it.
  Expr stays = boolean(false);
  Expr doubles = boolean(false);  ///< When a run may find that the scale is 2.
  Expr is_copy = boolean(false);  ///< When the scale does not count, as it changes no size.
  Value crop_start;
  Value crop_end;
};

/// The position in the operand of each element of the result.
Value mapped_positions(const ResizeOptions& options, const Stretch& stretch, DType real) {
  const Value at = iota(real, stretch.to);
  const Value scale = cast(real, stretch.scale);
  const auto size = [&](const Expr& extent) { return dimension(real, extent); };
  const auto half_pixel = [&] { return (at + 0.5) / scale - 0.5; };
  const auto unless_single = [&](const Value& positions, const Value& single) {
    return select(truth_of(stretch.to == 1), single, positions);
  };
  const auto spread_over = [&](const Value& length) {
    return apply(Op::divide, {at * length, size(max(stretch.to - 1, 1))});
  };
  switch (options.mapping) {
    case Mapping::half_pixel: return half_pixel();
    case Mapping::pytorch: return unless_single(half_pixel(), scalar(real, 0));
    case Mapping::asymmetric: return at / scale;
    case Mapping::tf_half_pixel: {
      const Value shift = cast(real, ~equal(scale, 1)) * 0.5;
      return (at + shift) / scale;
    }
    case Mapping::align_corners: return spread_over(size(stretch.from - 1));
    case Mapping::symmetric: {
      const Value width = size(stretch.from);
      const Value covered = apply(Op::divide, {size(stretch.to), scale * width});
      const Value offset = (1 - covered) * width / 2;
      // This one sum ONNX Runtime takes in f64.
      const Value scaled = apply(Op::divide, {cast(DType::f64, at) + 0.5, cast(DType::f64, scale)});
      return cast(real, scaled + cast(DType::f64, offset) - 0.5);
    }
    case Mapping::crop: break;
  }
  const Value last = size(stretch.from - 1);
  const Value start = cast(real, stretch.crop_start) * last;
  const Value length = cast(real, stretch.crop_end - stretch.crop_start) * last;
  const Value middle = length / 2;
  return unless_single(spread_over(length), middle) + start;
}

Value source_positions(const ResizeOptions& options, const Stretch& stretch, DType real) {
  const Value mapped = mapped_positions(options, stretch, real);
  if (provably(!stretch.is_copy)) return mapped;
  const Value same = iota(real, stretch.to);
  return select(truth_of(stretch.is_copy), same, mapped);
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
bool repeats(const ResizeOptions& options, std::int64_t factor) {
  const bool rounds_down = options.rounding == Rounding::floor || options.rounding == Rounding::by_direction;
  const bool rounds_off = options.rounding == Rounding::prefer_floor || options.rounding == Rounding::prefer_ceil;
  if (options.filter != Filter::nearest || factor < 1) return false;
  if (options.mapping == Mapping::asymmetric)
    return rounds_down || (factor == 2 && options.rounding == Rounding::prefer_floor);
  return options.mapping == Mapping::tf_half_pixel ? rounds_down : options.mapping <= Mapping::pytorch && rounds_off;
}

Value filter_weights(const ResizeOptions& options, const Value& distance) {
  if (options.filter == Filter::linear) return max(1 - distance, 0);
  const double a = options.cubic_coefficient;
  const Value near = (distance * (a + 2) - (a + 3)) * distance * distance + 1;
  const Value far = (((distance - 5) * distance + 8) * distance - 4) * a;
  const Value beyond_one = select(less(distance, 2), far, scalar(distance.dtype(), 0));
  return select(less(distance, 1), near, beyond_one);
}

Value interpolate(const ResizeOptions& options, const Stretch& stretch, const Value& x, const Value& positions) {
  const DType real = x.dtype();
  const int radius = options.filter == Filter::linear ? 1 : 2;
  // Antialiasing widens the filter by as much as the axis shrinks.
  const Value squash = options.antialias ? min(cast(real, stretch.scale), 1) : scalar(real, 1);
  const Expr reach = clamp(read_integer(cast(DType::i64, apply(Op::ceil, {radius / squash}))), 1, 1 << 24);
  const Value first = apply(Op::subtract, {floor(positions), dimension(real, reach - 1)});
  const Value taps = apply(Op::add, {unsqueeze(first, {1}), iota(real, 2 * reach)});
  Value weights = filter_weights(options, abs(taps - unsqueeze(positions, {1})) * squash);
  if (options.exclude_outside) {
    const Value inside = apply(Op::bit_and, {less(-1, taps), less(taps, dimension(real, stretch.from))});
    weights = select(inside, weights, scalar(real, 0));
  }
  if (options.exclude_outside || options.antialias) {
    const Value total = reduce(Combiner::sum, weights, {1});
    weights = weights / select(equal(total, 0), scalar(real, 1), total);
  }
  return emit(Interpolate{stretch.axis}, {x, cast(DType::i32, first), weights});
}

Value resize_axis(const ResizeOptions& options, const Stretch& stretch, const Value& x, const Value& positions) {
  require_that(stretch.from > 0 || stretch.to == 0, "an empty axis cannot be resized to {}", {stretch.to});
  if (options.filter != Filter::nearest) return interpolate(options, stretch, x, positions);
  return emit(Pick{stretch.axis}, {x, cast(DType::i32, rounded(options.rounding, positions, stretch.scale))});
}

Value resize(const ResizeOptions& options, const Value& input, std::vector<Stretch> stretches) {
  if (options.mapping == Mapping::crop) {
    if (!options.region) bad_argument("cropping needs a region");
    const std::int64_t count = std::ssize(stretches);
    const Value region = require_shape(widened(options.region), {2 * count}, "the region to crop");
    for (std::int64_t i = 0; i < count; ++i) {
      stretches[i].crop_start = slice(region, 0, i, 1);
      stretches[i].crop_end = slice(region, 0, count + i, 1);
    }
  }
  // Positions are worked out in f32, as ONNX Runtime does, since their rounding decides which element is nearest.
  const bool blends = options.filter != Filter::nearest;
  const DType real = blends && bits_of(input.dtype()) >= 32 && input.dtype() != DType::f32 ? DType::f64 : DType::f32;
  Value x = blends ? cast(real, input) : input;
  Value outside;
  std::vector<std::int64_t> factors(x.rank(), 1);
  for (const Stretch& stretch : stretches) {
    const bool is_unchanged = stretch.whole_factor == 1 && options.mapping != Mapping::crop;
    if (is_unchanged || repeats(options, stretch.whole_factor)) {
      factors[stretch.axis] = stretch.whole_factor;
      continue;
    }
    if (options.mapping != Mapping::crop) {
      x = either(
          stretch.stays, {x.dtype(), with(x.shape(), stretch.axis, stretch.to)}, [&] { return x; },
          [&] { return resize_axis(options, stretch, x, source_positions(options, stretch, real)); });
      continue;
    }
    const Value positions = source_positions(options, stretch, real);
    x = resize_axis(options, stretch, x, positions);
    const Value beyond = apply(Op::bit_or, {less(positions, 0), less(dimension(real, stretch.from - 1), positions)});
    const Value mask = along_axis(beyond, stretch.axis, x.rank());
    outside = outside ? outside | mask : mask;
  }
  if (!product(shape_of(factors)).is(1)) x = emit(Repeat{factors}, {x});
  if (outside) x = select(outside, scalar(x.dtype(), options.extrapolation), x);
  return cast(input.dtype(), blends && !is_float(input.dtype()) ? apply(Op::round, {x}) : x);
}

Expr floor_to_size(const Value& size) { return max(read_integer(cast(DType::i64, size)), 0); }

constexpr double largest_scale = 1 << 24;

Stretch by_scale(std::int64_t axis, const Expr& extent, double scale) {
  if (!(scale > 0 && scale < largest_scale)) bad_argument(fmt::format("a scale cannot be {}", scale));
  Stretch stretch{axis, extent, {}, scalar(DType::f32, scale)};
  int exponent = 0;
  if (scale == std::trunc(scale)) {
    stretch.whole_factor = static_cast<std::int64_t>(scale);
    stretch.to = extent * stretch.whole_factor;
  } else if (std::frexp(scale, &exponent) == 0.5 && exponent > -24) {
    stretch.to = extent / (1 << (1 - exponent));
  } else if (const auto size = extent.as_integer(); size && *size < 1 << 24) {
    stretch.to = static_cast<std::int64_t>(static_cast<float>(*size) * static_cast<float>(scale));
  } else {
    stretch.to = floor_to_size(dimension(DType::f32, extent) * scale);
  }
  return stretch;
}

/// Scales and sizes that are fed or computed hardly ever change these, an image's batch and channels.
bool seldom_changes(const Value& x, std::int64_t axis) { return axis < 2 && x.rank() >= 3; }

/// Three axes are also a volume, or channels and an image, too often to assume anything.
bool assume_unchanged(const Value& x, std::int64_t axis, const Expr& stays) {
  return seldom_changes(x, axis) && x.rank() >= 4 && try_assume(stays);
}

Stretch by_unknown_scale(const Value& x, std::int64_t axis, const Value& scale) {
  const Expr& extent = x.shape()[axis];
  // One number tells all, as each that is read ends a region: the size, or else one of these.
  enum Told : std::int8_t { one = -1, two = -2, bad = -3 };
  const auto unless = [](const Value& condition, Told told, const Value& otherwise) {
    return select(condition, scalar(DType::i64, told), otherwise);
  };
  Value number = cast(DType::i64, dimension(DType::f32, extent) * scale);
  number = unless(equal(scale, 1), one, number);
  number = unless(equal(scale, 2), two, number);
  const Value is_positive = less(0, scale);
  const Expr told = read_integer(unless(~(is_positive & less(scale, largest_scale)), bad, number));
  const auto is = [&](Told code) { return told == std::int64_t{code}; };
  require_that(!is(bad), fmt::format("the scale of axis {} should be above 0 and below {}", axis, largest_scale));
  if (assume_unchanged(x, axis, is(one))) return by_scale(axis, extent, 1);
  return {axis, extent, max(select(told < 0, -told * extent, told), 0), scale, 0, is(one), is(two)};
}

/// ONNX Runtime and PyTorch copy a tensor whose scales are too near 1 to change any size. When antialiasing, they do so
/// for each axis.
void note_copying(const ResizeOptions& options, std::vector<Stretch>& stretches) {
  if (options.mapping == Mapping::crop) return;
  Expr all = boolean(true);
  for (Stretch& stretch : stretches) {
    const Tensor* known = stretch.scale.constant();
    if (known == nullptr || (known->real_at(0) >= 1 && known->real_at(0) < 2)) {
      stretch.is_copy = stretch.to == stretch.from;
    }
    all = all && stretch.is_copy;
  }
  if (options.antialias) return;
  for (Stretch& stretch : stretches) stretch.is_copy = all;
}

/// For an image whose rows and columns have scales that only a run tells, which then picks the faster of two ways.
Value resize_image(const ResizeOptions& options, const Value& x, std::vector<Stretch> stretches) {
  TensorType type = x.tensor_type();
  for (const Stretch& stretch : stretches) type.shape[stretch.axis] = stretch.to;
  std::vector<Stretch> special = stretches;
  const auto is_unchanged = [](const Stretch& stretch) { return stretch.whole_factor == 1; };
  Expr is_special;
  if (options.filter == Filter::nearest && std::all_of(stretches.begin(), stretches.end() - 2, is_unchanged)) {
    // One kernel picks along both axes, or else repeats each element.
    for (Stretch& stretch : stretches) stretch.stays = boolean(false);
    is_special = boolean(repeats(options, 2));
    for (Stretch& stretch : std::span(special).last(2)) {
      is_special = is_special && stretch.doubles;
      stretch = by_scale(stretch.axis, stretch.from, 2);
    }
  } else {
    // An inner axis is gathered element by element, so its turn comes while the tensor is small.
    is_special = boolean(false);
    for (const Stretch& outer : std::span(stretches).first(stretches.size() - 1)) {
      is_special = is_special || outer.to > outer.from;
    }
    std::ranges::reverse(special);
  }
  return either(
      is_special, type, [&] { return resize(options, x, special); }, [&] { return resize(options, x, stretches); });
}

Stretch to_size(std::int64_t axis, const Expr& extent, const Expr& size) {
  require_that(size >= 0, "an axis cannot be resized to {}", {size});
  const Value scale = apply(Op::divide, {dimension(DType::f32, size), dimension(DType::f32, extent)});
  const auto factor = missing_extent({size}, {extent}).as_integer();
  return {axis, extent, size, scale, factor && size.same_as(extent * *factor) ? *factor : 0};
}

Axes resized_axes(const Value& x, const std::optional<Axes>& axes, std::int64_t count) {
  const Axes exact = normalize_axes(axes.value_or(axis_range(-count, 0)), x.rank());
  if (count != std::ssize(exact))
    bad_argument(fmt::format("{} scales or sizes are given for {} axes", count, exact.size()));
  return axes ? exact : axis_range(x.rank() - count, x.rank());
}

}  // namespace

Value resize_by(const Value& x, const std::vector<double>& scales, const std::optional<Axes>& axes,
                const ResizeOptions& options) {
  std::vector<Stretch> stretches;
  for (const std::int64_t axis : resized_axes(x, axes, std::ssize(scales))) {
    stretches.push_back(by_scale(axis, x.shape()[axis], scales[stretches.size()]));
  }
  note_copying(options, stretches);
  return resize(options, x, stretches);
}

Value resize_by_tensor(const Value& x, const Value& scales, const Axes& axes, const ResizeOptions& options) {
  if (!is_float(scales.dtype())) bad_type("the scales should be floats");
  const Expr count = product(scales.shape());
  const Axes exact = resized_axes(x, axes, count.as_integer().value_or(std::ssize(axes)));
  require_that(count == std::ssize(exact), "{} scales are given for {} axes", {count, std::ssize(exact)});
  std::vector<Stretch> stretches;
  for (const std::int64_t axis : exact) {
    const Value scale = cast(DType::f32, list_element(scales, std::ssize(stretches)));
    const Tensor* known = scale.constant();
    stretches.push_back(known != nullptr ? by_scale(axis, x.shape()[axis], known->real_at(0))
                                         : by_unknown_scale(x, axis, scale));
  }
  note_copying(options, stretches);
  const bool is_image = stretches.size() >= 2 && std::ranges::is_sorted(exact) && options.mapping != Mapping::crop &&
                        stretches.back().scale.constant() == nullptr && stretches.end()[-2].scale.constant() == nullptr;
  return is_image ? resize_image(options, x, stretches) : resize(options, x, stretches);
}

Value resize_to(const Value& x, const Shape& sizes, const std::optional<Axes>& axes, const ResizeOptions& options,
                Aspect aspect) {
  const bool keep = aspect != Aspect::stretch;
  std::vector<Stretch> stretches;
  Value common;
  for (const std::int64_t axis : resized_axes(x, axes, std::ssize(sizes))) {
    const Expr& extent = x.shape()[axis];
    const Expr& size = sizes[stretches.size()];
    const bool stays = !keep && assume_unchanged(x, axis, size == extent);
    Stretch& stretch = stretches.emplace_back(to_size(axis, extent, stays ? extent : size));
    if (seldom_changes(x, axis)) stretch.stays = size == extent;
    const Value& scale = stretch.scale;
    if (keep) common = common ? apply(aspect == Aspect::not_larger ? Op::min : Op::max, {common, scale}) : scale;
  }
  if (!keep) return resize(options, x, stretches);
  for (Stretch& stretch : stretches) {
    stretch = {stretch.axis, stretch.from, floor_to_size(dimension(DType::f32, stretch.from) * common + 0.5), common};
  }
  return resize(options, x, stretches);
}

}  // namespace isomorph
