#pragma once

#include "ops/primitives/movement.h"

// Layers of neural networks, as formulas over the primitives. Floats narrower than f32 are normalised in f32.

namespace isomorph {

Value relu(const Value& x);
Value leaky_relu(const Value& x, double slope);
Value elu(const Value& x, double alpha);
/// `x` where it exceeds `threshold`, else zero.
Value thresholded_relu(const Value& x, double threshold);
Value hard_sigmoid(const Value& x, double slope, double offset);
Value hard_swish(const Value& x);
Value softsign(const Value& x);
Value softplus(const Value& x);
/// With the error function, or with its approximation by tanh.
Value gelu(const Value& x, bool approximate = false);

Value softmax(const Value& x, const Axes& axes);
Value log_softmax(const Value& x, const Axes& axes);
/// log(sum(exp(x))), for an `x` from which its maximum was subtracted. A result near zero keeps its digits.
Value log_of_normalizer(const Value& x, const Axes& axes);

struct Standardized {
  Value result;
  Value mean;
  Value inverse_deviation;
};
/// (x - mean) / sqrt(variance + epsilon) along `axes`; all three in the accumulator's type.
Standardized standardize(const Value& x, const Axes& axes, double epsilon);
/// 1 / sqrt(mean(x * x) + epsilon).
Value inverse_root_mean_square(const Value& x, const Axes& axes, double epsilon);
/// x / sqrt(mean(x * x) + epsilon), in the accumulator's type.
Value rms_normalize(const Value& x, const Axes& axes, double epsilon);

}  // namespace isomorph
