#pragma once

#include "frontends/onnx/node.h"
#include "ops/primitives/fused_attention.h"

// Attributes, inputs and outputs that several attention operators share.

namespace isomorph {

/// A scale of 0 means the usual one.
inline std::optional<double> read_scale(const OnnxNode& node) {
  return node.real("scale", 0) != 0 ? node.optional_real("scale") : std::nullopt;
}

/// The first three inputs in `num_heads` and `kv_num_heads` heads, or the first alone if it holds all three.
AttentionParts read_grouped_heads(const OnnxNode& node);

/// For a node that gives them: the f32 scores of `parts` after their steps, and `hidden` for keys that are not seen.
Value stored_scores(const AttentionParts& parts, double hidden);

/// Of linear attention, whose rule follows from the inputs that it has.
inline void check_update_rule(const OnnxNode& node, const Value& decay, const Value& rates) {
  const std::size_t rule = node.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  if ((rule < 2) != static_cast<bool>(decay) || (rule % 2 == 0) != static_cast<bool>(rates)) {
    invalid("decay must be given just for the gated rules, and beta just for the delta rules");
  }
  node.ignore("chunk_size");
}

}  // namespace isomorph
