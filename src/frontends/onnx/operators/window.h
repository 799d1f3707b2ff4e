#pragma once

#include "frontends/onnx/node.h"
#include "ops/primitives/window.h"

namespace isomorph {

/// Reads kernel_shape, strides, dilations, pads and auto_pad, for an operand whose last axes are `space`.
/// `taps` stands in for an absent kernel_shape.
Window read_window(const OnnxNode& node, std::span<const Expr> space, const std::vector<std::int64_t>& taps = {});

/// The window of a convolution whose data and weights are the inputs at these positions.
Window read_conv_window(const OnnxNode& node, std::size_t data, std::size_t weights);

/// AveragePool of `x`, as the node's attributes say.
Value average_pool(const OnnxNode& node, const Value& x);

}  // namespace isomorph
