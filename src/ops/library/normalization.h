#pragma once

#include "ops/primitives/movement.h"

// Channels are axis 1. Floats narrower than f32 are normalised in f32, which is also the type of their statistics.

namespace isomorph {

Value batch_norm(const Value& x, const Value& scale, const Value& shift, const Value& mean, const Value& variance,
                 double epsilon);
/// With the batch's own statistics. Gives the result, the running mean and variance, and the batch's.
std::array<Value, 5> batch_norm_training(const Value& x, const Value& scale, const Value& shift,
                                         const Value& running_mean, const Value& running_variance, double epsilon,
                                         double momentum);
Value instance_norm(const Value& x, const Value& scale, const Value& shift, double epsilon);
/// The scale and shift are given for each channel, or else `per_group`.
Value group_norm(const Value& x, const Value& scale, const Value& shift, std::int64_t groups, double epsilon,
                 bool per_group);
/// Over the axes from `axis` on. Gives the result, the mean and the inverse of the deviation.
std::array<Value, 3> layer_norm(const Value& x, const Value& scale, const Value& shift, std::int64_t axis,
                                double epsilon);
/// Likewise. Gives the result, and 1 / sqrt(mean(x * x) + epsilon).
std::array<Value, 2> rms_norm(const Value& x, const Value& scale, std::int64_t axis, double epsilon);
/// (x - mean) / (deviation + epsilon).
Value mean_variance_norm(const Value& x, const Axes& axes, double epsilon);
Value lp_norm(const Value& x, std::int64_t axis, std::int64_t p);
/// x / (bias + alpha * the mean square of `size` neighbouring channels)^beta.
Value local_response_norm(const Value& x, std::int64_t size, double alpha, double beta, double bias);

}  // namespace isomorph
