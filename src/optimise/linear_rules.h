#pragma once

#include "optimise/rewriter.h"

// Rewrites that rest on a contraction being linear. A "layer" is an f32 Conv or MatMul with constant weights, perhaps
// followed by a constant bias. Each rule changes rounding, within the contract of docs/numerics.md.

namespace isomorph {

/// layer(x) * c and layer(x) / c: the factor goes into the weights and the bias.
std::optional<Value> absorb_scale(const Call& call, const RewriteContext& context);
/// layer(x) + c and layer(x) - c: the term goes into the bias.
std::optional<Value> absorb_shift(const Call& call, const RewriteContext& context);
/// pointwise(x * a + b), with scalars a and b. Padding would break this for other convolutions.
std::optional<Value> absorb_input_affine(const Call& call, const RewriteContext& context);
/// pointwise(pointwise(x)) as one, where that is less work.
std::optional<Value> join_pointwise(const Call& call, const RewriteContext& context);
/// sum(pointwise(x)) over pixels as pointwise(sum(x)), so that a squeeze-and-excite gate is known before the
/// convolution runs, and fuses into it.
std::optional<Value> pool_before_pointwise(const Call& call, const RewriteContext& context);
/// pointwise(concat(repeat(a), b)) as repeat(pointwise(a)) + pointwise(b): each coarse pixel is computed once.
std::optional<Value> convolve_before_repeat(const Call& call, const RewriteContext& context);

}  // namespace isomorph
