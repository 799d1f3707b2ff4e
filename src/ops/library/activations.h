#pragma once

#include "ops/primitives/movement.h"

// Floats narrower than f32 go through a whole formula in f32, and are rounded once.

namespace isomorph {

Value relu(const Value& x);
Value leaky_relu(const Value& x, double slope);
Value prelu(const Value& x, const Value& slopes);
Value elu(const Value& x, double alpha);
Value selu(const Value& x, double alpha, double gamma);
Value celu(const Value& x, double alpha);
/// `x` where it exceeds `threshold`, else zero.
Value thresholded_relu(const Value& x, double threshold);
/// Zero within `threshold` of zero; elsewhere `x` moved toward zero by `bias`.
Value shrink(const Value& x, double threshold, double bias);
Value hard_sigmoid(const Value& x, double slope, double offset);
Value hard_swish(const Value& x);
/// x * sigmoid(alpha * x).
Value swish(const Value& x, double alpha);
Value mish(const Value& x);
Value softsign(const Value& x);
Value softplus(const Value& x);
/// alpha * softplus(beta * x).
Value scaled_softplus(const Value& x, double alpha, double beta);
/// alpha * tanh(beta * x).
Value scaled_tanh(const Value& x, double alpha, double beta);
/// With the error function, or with its approximation by tanh.
Value gelu(const Value& x, bool approximate = false);

Value softmax(const Value& x, const Axes& axes);
Value log_softmax(const Value& x, const Axes& axes);
/// log(sum(exp(x))), for an `x` from which its maximum was subtracted. A result near zero keeps its digits.
Value log_of_normalizer(const Value& x, const Axes& axes);
/// Likewise. `is_maximum` says where `x` is 0: if it does not read `x`, that need not be stored.
Value log_of_marked_normalizer(const Value& x, const Value& is_maximum, const Axes& axes);

}  // namespace isomorph
