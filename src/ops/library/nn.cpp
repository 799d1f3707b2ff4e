#include "ops/library/nn.h"

#include <numbers>

#include "ops/primitives/elementwise.h"
#include "ops/primitives/reduce.h"
#include "support/narrow_float.h"
#include "support/narrow_format.h"

namespace isomorph {

namespace {

/// Subtracting the maximum keeps exp from overflowing.
Value below_maximum(const Value& x, const Axes& axes) {
  const Value wide = widened(x);
  return wide - reduce(Combiner::max, wide, axes);
}

}  // namespace

Value relu(const Value& x) { return max(x, 0); }

Value leaky_relu(const Value& x, double slope) {
  const Value below = x * slope;
  return select(less(x, 0), below, x);
}

Value elu(const Value& x, double alpha) {
  const Value below = apply(Op::expm1, {x}) * alpha;
  return select(less(x, 0), below, x);
}

Value thresholded_relu(const Value& x, double threshold) { return select(less(threshold, x), x, scalar(x.dtype(), 0)); }
Value hard_sigmoid(const Value& x, double slope, double offset) { return min(max(x * slope + offset, 0), 1); }
Value hard_swish(const Value& x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }
Value softsign(const Value& x) { return x / (abs(x) + 1); }

Value softplus(const Value& x) {
  const Value wide = widened(x);
  const Value small = apply(Op::log1p, {exp(-abs(wide))});
  return cast(x.dtype(), relu(wide) + small);
}

Value gelu(const Value& x, bool approximate) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  const Value wide = widened(x);
  const Value gate = approximate ? tanh((wide * wide * 0.044715 + 1) * wide * (sqrt2 * inv_sqrtpi))
                                 : apply(Op::erf, {wide * (1 / sqrt2)});
  return cast(x.dtype(), (gate + 1) * 0.5 * wide);
}

Value softmax(const Value& x, const Axes& axes) {
  const Value weights = widened(cast(x.dtype(), exp(below_maximum(x, axes))));
  Value total = reduce(Combiner::sum, weights, axes);
  if (total.dtype() != x.dtype()) {
    // ONNX's definition rounds the weights and their sum to the operand's type. The sum must not overflow by that.
    const Value rounded = widened(cast(x.dtype(), total));
    total = select(less(total, decode_narrow(x.dtype(), format_of(x.dtype()).largest())), rounded, total);
  }
  return cast(x.dtype(), weights / total);
}

Value log_softmax(const Value& x, const Axes& axes) {
  const Value shifted = below_maximum(x, axes);
  return cast(x.dtype(), shifted - log_of_normalizer(shifted, axes));
}

Value log_of_normalizer(const Value& x, const Axes& axes) {
  // The maximum contributes exactly 1, which would swamp the other terms.
  const Value wide = widened(x);
  const Value is_maximum = equal(wide, 0);
  const Value others = reduce(Combiner::sum, select(is_maximum, scalar(wide.dtype(), 0), exp(wide)), axes);
  const Value ties = reduce(Combiner::sum, cast(wide.dtype(), is_maximum), axes) - 1;
  return cast(x.dtype(), apply(Op::log1p, {others + ties}));
}

Value inverse_root_mean_square(const Value& x, const Axes& axes, double epsilon) {
  return 1 / sqrt(mean(x * x, axes) + epsilon);
}

Standardized standardize(const Value& x, const Axes& axes, double epsilon) {
  const Value wide = widened(x);
  const Value average = mean(wide, axes);
  const Value centred = wide - average;
  const Value inverse_deviation = inverse_root_mean_square(centred, axes, epsilon);
  return {centred * inverse_deviation, average, inverse_deviation};
}

Value rms_normalize(const Value& x, const Axes& axes, double epsilon) {
  const Value wide = widened(x);
  return wide * inverse_root_mean_square(wide, axes, epsilon);
}

}  // namespace isomorph
