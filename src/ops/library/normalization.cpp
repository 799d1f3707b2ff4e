#include "ops/library/normalization.h"

#include "ops/library/parts.h"
#include "ops/primitives/window.h"

namespace isomorph {
namespace {

Value inverse_root_mean_square(const Value& x, const Axes& axes, double epsilon) {
  return 1 / sqrt(mean(x * x, axes) + epsilon);
}

struct Standardized {
  Value result;
  Value mean;
  Value inverse_deviation;
};

/// (x - mean) / sqrt(variance + epsilon) along `axes`.
Standardized standardize(const Value& x, const Axes& axes, double epsilon) {
  const Value wide = widened(x);
  const Value average = mean(wide, axes);
  const Value centred = wide - average;
  const Value inverse_deviation = inverse_root_mean_square(centred, axes, epsilon);
  return {centred * inverse_deviation, average, inverse_deviation};
}

/// A parameter of `x`'s type whose axes line up with those of `x` from the channels on.
Value per_channel(const Value& parameter, const Value& x) {
  expect_rank(parameter.tensor_type(), 1, x.rank() - 1);
  const Shape shape = part(x.shape(), 1, 1 + parameter.rank());
  const Value fitted = cast(x.dtype(), require_shape(parameter, shape, "a parameter of the normalization"));
  return reshape(fitted, joined({shape, Shape(x.rank() - 1 - parameter.rank(), 1)}));
}

Value scaled_and_shifted(const Value& x, const Value& scale, const Value& shift) {
  const Value scaled = x * per_channel(scale, x);
  return scaled + per_channel(shift, x);
}

/// `x` in the accumulator's type, with as many channels as `scale` has.
Value with_channels(const Value& input, const Value& scale) {
  const Value x = input.rank() == 1 ? unsqueeze(input, {1}) : input;
  expect_rank(x.tensor_type(), 2);
  expect_rank(scale.tensor_type(), 1);
  return widened(require_shape(x, with(x.shape(), 1, scale.shape()[0]), "the input"));
}

Value like(const Value& x, const Value& y) { return reshape(cast(x.dtype(), y), x.shape()); }
Axes axes_from(std::int64_t axis, const Value& x) { return axis_range(normalize_axis(axis, x.rank()), x.rank()); }

}  // namespace

Value batch_norm(const Value& x, const Value& scale, const Value& shift, const Value& mean, const Value& variance,
                 double epsilon) {
  const Value wide = with_channels(x, scale);
  const Value average = per_channel(mean, wide);
  const Value deviation = sqrt(per_channel(variance, wide) + epsilon);
  const Value factor = per_channel(scale, wide) / deviation;
  // A large mean would take the data's digits along if it were scaled first.
  const Value scaled = (wide - average) * factor;
  return like(x, scaled + per_channel(shift, wide));
}

std::array<Value, 5> batch_norm_training(const Value& x, const Value& scale, const Value& shift,
                                         const Value& running_mean, const Value& running_variance, double epsilon,
                                         double momentum) {
  const Value wide = with_channels(x, scale);
  const Value old_mean = per_channel(running_mean, wide);
  const Value old_variance = per_channel(running_variance, wide);
  Axes axes = axis_range(1 + running_mean.rank(), wide.rank());
  axes.push_back(0);
  const Standardized batch = standardize(wide, axes, epsilon);
  const Value centred = wide - batch.mean;
  const Value variance = mean(centred * centred, axes);
  const auto running = [&](const Value& old, const Value& now) {
    return like(running_mean, apply(Op::add, {old * momentum, now * (1 - momentum)}));
  };
  return {like(x, scaled_and_shifted(batch.result, scale, shift)), running(old_mean, batch.mean),
          running(old_variance, variance), like(running_mean, batch.mean), like(running_mean, variance)};
}

Value instance_norm(const Value& x, const Value& scale, const Value& shift, double epsilon) {
  const Value wide = with_channels(x, scale);
  return like(x, scaled_and_shifted(standardize(wide, axis_range(2, wide.rank()), epsilon).result, scale, shift));
}

Value group_norm(const Value& x, const Value& scale, const Value& shift, std::int64_t groups, double epsilon,
                 bool per_group) {
  expect_rank(x.tensor_type(), 2);
  if (groups < 1) bad_argument(fmt::format("there cannot be {} groups", groups));
  const Shape& shape = x.shape();
  const Value grouped = reshape(widened(x), joined({{shape[0], groups, shape[1] / groups}, tail(shape, 2)}));
  const Value y = standardize(grouped, axis_range(2, grouped.rank()), epsilon).result;
  return like(x, scaled_and_shifted(per_group ? y : reshape(y, shape), scale, shift));
}

std::array<Value, 3> layer_norm(const Value& x, const Value& scale, const Value& shift, std::int64_t axis,
                                double epsilon) {
  const auto [standard, average, inverse_deviation] = standardize(x, axes_from(axis, x), epsilon);
  Value y = standard * cast(standard.dtype(), scale);
  if (shift) y = y + cast(y.dtype(), shift);
  return {cast(x.dtype(), require_shape(y, x.shape(), "the scaled result")), average, inverse_deviation};
}

std::array<Value, 2> rms_norm(const Value& x, const Value& scale, std::int64_t axis, double epsilon) {
  const Value wide = widened(x);
  const Value inverse = inverse_root_mean_square(wide, axes_from(axis, x), epsilon);
  const Value y = wide * inverse;
  return {cast(x.dtype(), require_shape(y * cast(y.dtype(), scale), x.shape(), "the scaled result")), inverse};
}

Value mean_variance_norm(const Value& x, const Axes& axes, double epsilon) {
  const Value wide = widened(x);
  const Value centred = wide - mean(wide, axes);
  return like(x, centred / (sqrt(mean(centred * centred, axes)) + epsilon));
}

Value lp_norm(const Value& x, std::int64_t axis, std::int64_t p) {
  if (p != 1 && p != 2) bad_argument(fmt::format("p is {}, but must be 1 or 2", p));
  const Value wide = widened(x);
  const Value norm =
      p == 1 ? reduce(Combiner::sum, abs(wide), {axis}) : sqrt(reduce(Combiner::sum, wide * wide, {axis}));
  return like(x, apply(Op::select, {equal(norm, 0), scalar(wide.dtype(), 0), wide / norm}));
}

Value local_response_norm(const Value& x, std::int64_t size, double alpha, double beta, double bias) {
  const Value wide = widened(x);
  expect_rank(x.tensor_type(), 2);
  // The squares are pooled along the channels, as if those were an axis of space.
  const Shape space{x.shape()[1], product(tail(x.shape(), 2))};
  const Window window{{size, 1}, {1, 1}, {1, 1}, {(Expr(size) - 1) / 2, 0}, {}};
  const Value sums = pool(Combiner::sum, reshape(wide * wide, joined({{x.shape()[0], 1}, space})), window, space);
  const Value base = reshape(sums, x.shape()) * (alpha / static_cast<double>(size)) + bias;
  return like(x, wide * apply(Op::pow, {base, scalar(wide.dtype(), -beta)}));
}

}  // namespace isomorph
