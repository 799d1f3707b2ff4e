#pragma once

#include "ops/primitives/fused_attention.h"

// Attention and its parts, on tensors of [batch, heads, positions, width].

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

struct AttentionOptions {
  static constexpr std::array fields{"mask", "lengths", "past", "causal", "window", "scale", "cap", "precision"};
  Value mask;                ///< Says which keys are seen, or is added to the scores.
  Value lengths;             ///< How many keys each sequence has. Its queries are the last of them.
  std::optional<Expr> past;  ///< Without lengths, how many keys precede the first query.
  bool causal = false;
  Extents window{-1, -1};  ///< How many keys before and after its own a query sees; -1 is all.
  std::optional<double> scale;
  double cap = 0;
  std::optional<DType> precision;  ///< Of the softmax.
};

/// A query that may see no key gives zeros.
Value dot_product_attention(const Value& queries, const Value& keys, const Value& values,
                            const AttentionOptions& options);
/// The same, with each stage stored and rounded. Gives the result; the scores as they are, capped and masked; and the
/// weights.
std::array<Value, 5> attention_stages(const Value& queries, const Value& keys, const Value& values,
                                      const AttentionOptions& options);

/// A mask as what it adds to scores of `dtype`.
Value mask_as_bias(const Value& mask, DType dtype);

/// Attention whose past is a state [batch, heads, key width, value width], on operands of [batch, positions, heads *
/// width]. It may `decay`, and may be corrected at `rates` by the delta rule. `heads` counts those of the queries,
/// keys and values. Gives the result, the last state and, if it `keeps_states`, all of them.
std::array<Value, 3> linear_attention(const Value& queries, const Value& keys, const Value& values, const Value& past,
                                      const Value& decay, const Value& rates, const Shape& heads,
                                      std::optional<double> scale, bool keeps_states);

/// Turns pairs among the leading elements of the last axis, one for each angle. A pair is two neighbours if
/// `interleaved`, else one element of each half.
Value rotate_pairs(const Value& x, const Value& cosines, const Value& sines, bool interleaved);
/// Likewise, by the rows of two tables that the [batch, rows] `positions` name.
Value rotate_at(const Value& x, const Value& positions, const Value& cosines, const Value& sines, bool interleaved);

}  // namespace isomorph
