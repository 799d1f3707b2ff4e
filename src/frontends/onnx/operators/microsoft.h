#pragma once

#include "frontends/onnx/node.h"

namespace isomorph {

/// What com.microsoft's Attention does after its projection: `packed` holds queries, keys and values side by side.
/// Gives the result and the present. The mask, the past and the bias may be empty.
Outputs attend_packed(const OnnxNode& node, const Value& packed, const Value& mask, const Value& past,
                      const Value& bias = {});

/// What EmbedLayerNormalization does, with each table of `node` read by `rows_of(position, indices)`.
/// The position ids may be empty.
Outputs embed_and_normalize(const OnnxNode& node, const std::function<Value(std::size_t, const Value&)>& rows_of,
                            const Value& gamma, const Value& beta, const Value& position_ids = {});

}  // namespace isomorph
