#pragma once

#include <optional>

#include "ops/primitives/fused_attention.h"

// The parts of attention, on tensors of [batch, heads, positions, width].

namespace isomorph {

/// From [batch, positions, heads * width].
Value split_heads(const Value& x, std::int64_t heads);
Value merge_heads(const Value& x);

/// The product of each head with the head of `shared` that serves its group, which is not copied.
Value grouped_matmul(const Value& x, const Value& shared);

/// Queries times keys. The scale is 1 / sqrt(width) unless it is given.
Value attention_scores(const Value& queries, const Value& keys, std::optional<double> scale);

/// The same scale, as a step.
void scale_scores(AttentionParts& parts, std::optional<double> scale);
/// Adds the steps of cap * tanh(score / cap), if `cap` is positive.
void cap_scores(AttentionParts& parts, double cap);

/// Turns pairs among the leading elements of the last axis, one for each angle. A pair is two neighbours if
/// `interleaved`, else one element of each half.
Value rotate_pairs(const Value& x, const Value& cosines, const Value& sines, bool interleaved);

}  // namespace isomorph
