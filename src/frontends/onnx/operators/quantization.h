#pragma once

#include "frontends/onnx/node.h"
#include "ops/primitives/quantized.h"

namespace isomorph {

/// Where a tensor's parts are among a node's inputs. The zero point may be left out.
struct QuantizedInput {
  std::size_t codes;
  std::size_t scale;
  std::size_t zero;
};

/// The input as f32, having made sure that it is finite if it is known.
Value scale_input(const OnnxNode& node, std::size_t position);
/// A tensor with one scale and zero point.
Quantized per_tensor(const OnnxNode& node, const QuantizedInput& input);
/// Likewise, or with one of each for every slice along `axis`.
Quantized per_axis(const OnnxNode& node, const QuantizedInput& input, std::int64_t axis);
/// The codes of `x` for the scale at `position` and the zero point after it, whose type `dtype` stands in for.
Value quantize_output(const OnnxNode& node, const Value& x, std::size_t position, DType dtype);

/// As DynamicQuantizeLinear.
Quantized quantize_dynamically(const Value& x);
/// The product in f32, from exact sums.
Value scaled_matmul(const Quantized& a, const Quantized& b);

}  // namespace isomorph
