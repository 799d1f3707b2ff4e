#include "ops/library/activations.h"

#include <numbers>

#include "ops/library/maths.h"
#include "ops/library/parts.h"

namespace isomorph {
namespace {

Value rounded_once(const Value& x, const auto& formula) { return cast(x.dtype(), formula(widened(x))); }

Value where_negative(const Value& x, const Value& replacement) { return select(less(x, 0), replacement, x); }

/// Subtracting the maximum keeps exp from overflowing.
Value below_maximum(const Value& x, const Axes& axes) {
  const Value wide = widened(x);
  return wide - reduce(Combiner::max, wide, axes);
}

}  // namespace

Value relu(const Value& x) { return max(x, 0); }
Value prelu(const Value& x, const Value& slopes) { return where_negative(x, x * slopes); }

Value leaky_relu(const Value& x, double slope) {
  return rounded_once(x, [=](const Value& wide) { return where_negative(wide, wide * slope); });
}

Value elu(const Value& x, double alpha) {
  return rounded_once(x, [=](const Value& wide) { return where_negative(wide, apply(Op::expm1, {wide}) * alpha); });
}

Value selu(const Value& x, double alpha, double gamma) { return cast(x.dtype(), elu(widened(x), alpha) * gamma); }

Value celu(const Value& x, double alpha) {
  const Value wide = widened(x);
  return cast(x.dtype(), where_negative(wide, apply(Op::expm1, {wide / alpha}) * alpha));
}

Value thresholded_relu(const Value& x, double threshold) {
  const Value wide = widened(x);
  return cast(x.dtype(), select(less(threshold, wide), wide, scalar(wide.dtype(), 0)));
}

Value shrink(const Value& x, double threshold, double bias) {
  const Value real = as_real(x);
  const Value upper = apply(Op::select, {less(threshold, real), real - bias, scalar(real.dtype(), 0)});
  return cast(x.dtype(), apply(Op::select, {less(real, -threshold), real + bias, upper}));
}

Value hard_sigmoid(const Value& x, double slope, double offset) {
  return cast(x.dtype(), min(max(widened(x) * slope + offset, 0), 1));
}

Value hard_swish(const Value& x) {
  return rounded_once(x, [](const Value& wide) { return wide * hard_sigmoid(wide, 1.0 / 6, 0.5); });
}

Value swish(const Value& x, double alpha) {
  return rounded_once(x, [=](const Value& wide) { return wide * sigmoid(alpha == 1 ? wide : wide * alpha); });
}

Value mish(const Value& x) {
  return rounded_once(x, [](const Value& wide) { return wide * tanh(softplus(wide)); });
}

Value softsign(const Value& x) {
  return rounded_once(x, [](const Value& wide) { return wide / (abs(wide) + 1); });
}

Value softplus(const Value& x) {
  const Value wide = widened(x);
  const Value small = apply(Op::log1p, {exp(-abs(wide))});
  return cast(x.dtype(), relu(wide) + small);
}

Value scaled_softplus(const Value& x, double alpha, double beta) {
  return rounded_once(x, [=](const Value& wide) { return softplus(wide * beta) * alpha; });
}

Value scaled_tanh(const Value& x, double alpha, double beta) {
  return rounded_once(x, [=](const Value& wide) { return tanh(wide * beta) * alpha; });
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
    total = select(less(total, largest_finite(x.dtype())), rounded, total);
  }
  return cast(x.dtype(), weights / total);
}

Value log_softmax(const Value& x, const Axes& axes) {
  const Value shifted = below_maximum(x, axes);
  return cast(x.dtype(), shifted - log_of_normalizer(shifted, axes));
}

Value log_of_normalizer(const Value& x, const Axes& axes) {
  return log_of_marked_normalizer(x, equal(widened(x), 0), axes);
}

Value log_of_marked_normalizer(const Value& x, const Value& is_maximum, const Axes& axes) {
  // The maximum contributes exactly 1, which would swamp the other terms.
  const Value wide = widened(x);
  const Value is_zero = equal(wide, 0);
  const Value others = reduce(Combiner::sum, select(is_zero, scalar(wide.dtype(), 0), exp(wide)), axes);
  const Value ties = reduce(Combiner::sum, cast(wide.dtype(), is_maximum), axes) - 1;
  return cast(x.dtype(), apply(Op::log1p, {others + ties}));
}

}  // namespace isomorph
