#pragma once

#include "frontends/onnx/node.h"
#include "ops/library/quantization.h"

// How several operators, of ONNX's domain and of com.microsoft, read their nodes.

namespace isomorph {

/// Reads kernel_shape, strides, dilations, pads and auto_pad.
WindowOptions read_window(const OnnxNode& node);
/// AveragePool of `x`, as the node's attributes say.
Value read_average_pool(const OnnxNode& node, const Value& x);

/// QLinearConv of `codes`, which stand in for the first input.
Value read_quantized_convolution(const OnnxNode& node, const Value& codes);

/// From the inputs at these positions. The zero point may be left out.
inline Quantized quantized_input(const OnnxNode& node, std::size_t codes, std::size_t scale, std::size_t zero) {
  return {node.input(codes), node.optional_input(zero), node.input(scale)};
}

/// What com.microsoft's Attention does after its projection: `packed` holds queries, keys and values side by side.
/// Gives the result and the present. The mask, the past and the bias may be empty.
Outputs attend_packed(const OnnxNode& node, const Value& packed, const Value& mask, const Value& past,
                      const Value& bias = {});

/// What EmbedLayerNormalization does, with each table of `node` read by `rows_of(position, indices)`.
/// The position ids may be empty.
Outputs embed_and_normalize(const OnnxNode& node, const std::function<Value(std::size_t, const Value&)>& rows_of,
                            const Value& gamma, const Value& beta, const Value& position_ids = {});

}  // namespace isomorph
