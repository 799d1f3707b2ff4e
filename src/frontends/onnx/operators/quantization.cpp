#include "frontends/onnx/operators/shared.h"
#include "ops/library/parts.h"

namespace isomorph {
namespace {

Value import_quantize(const OnnxNode& node) {
  return quantize_linear(node.input(0), node.input(1), node.optional_input(2), node.integer("axis", 1),
                         node.integer("block_size", 0), node.optional_dtype("output_dtype"),
                         node.optional_dtype("precision"), node.flag("saturate", true));
}

Value import_dequantize(const OnnxNode& node) {
  return dequantize_linear(node.input(0), node.input(1), node.optional_input(2), node.integer("axis", 1),
                           node.integer("block_size", 0), node.optional_dtype("output_dtype"));
}

/// An operand of MatMulInteger or ConvInteger.
Quantized unscaled(const OnnxNode& node, std::size_t position) {
  return {node.input(position), node.optional_input(position + 2)};
}

/// The radix, and the number of codes in a group.
std::pair<std::int64_t, std::int64_t> read_grouping(const OnnxNode& node) {
  if (!node.has("bits")) return {node.integer("radix"), node.integer("group_size")};
  const std::int64_t bits = node.integer("bits");
  if (bits < 1 || bits > 8) invalid("bits should be from 1 to 8");
  return {std::int64_t{1} << bits, 1};
}

Value dequantize_packed(const OnnxNode& node) {
  constexpr std::string_view prefix = "gguf:";
  const std::string name = node.text("format");
  if (!name.starts_with(prefix)) unsupported(fmt::format("the format \"{}\" is not supported", name));
  return cast(node.dtype("output_dtype", DType::f32),
              dequantize_gguf(node.input(0), name.substr(prefix.size()), shape_of(node.integers("shape"))));
}

void import_quantization(OnnxTable& onnx) {
  onnx.add("QuantizeLinear", Since{10}, import_quantize);
  onnx.add("DequantizeLinear", Since{10}, import_dequantize);
  onnx.add("DynamicQuantizeLinear", Since{11}, [](const OnnxNode& node) {
    const Quantized y = quantize_dynamically(node.input(0));
    return Outputs{y.codes, y.scale, y.zero};
  });
  onnx.add("MatMulInteger", Since{10},
           [](const OnnxNode& node) { return matmul_codes(unscaled(node, 0), unscaled(node, 1)); });
  onnx.add("ConvInteger", Since{10}, [](const OnnxNode& node) {
    return convolve_codes(unscaled(node, 0), unscaled(node, 1), read_window(node), node.integer("group", 1));
  });
  onnx.add("QLinearMatMul", Since{10}, [](const OnnxNode& node) {
    return quantized_matmul(quantized_input(node, 0, 1, 2), quantized_input(node, 3, 4, 5), node.input(6),
                            node.input(7));
  });
  onnx.add("QLinearConv", Since{10},
           [](const OnnxNode& node) { return read_quantized_convolution(node, node.input(0)); });
  onnx.add("Pack", Since{29}, [](const OnnxNode& node) {
    const auto [radix, group] = read_grouping(node);
    return pack_codes(node.input(0), radix, group, node.integer("axis", -1), node.dtype("output_type", DType::u8));
  });
  onnx.add("Unpack", Since{29}, [](const OnnxNode& node) {
    const auto [radix, group] = read_grouping(node);
    return unpack_codes(node.input(0), read_integer(node.input(1)), radix, group, node.integer("axis", -1));
  });
  onnx.add("DequantizePacked", Since{29}, dequantize_packed,
           "Not the formats nvfp4, q1_0, `tq*`, or `iq*` other than iq4_nl and iq4_xs.");
}

/// ONNX Runtime's quantiser writes these for 4 and 16 bits before opset 21.
void import_microsoft_conversions(OnnxTable& onnx) {
  onnx.add("QuantizeLinear", Since{1}, import_quantize);
  onnx.add("DequantizeLinear", Since{1}, import_dequantize);
}

const bool registered =
    register_onnx(import_quantization) && register_onnx(import_microsoft_conversions, "com.microsoft");

}  // namespace

Value read_quantized_convolution(const OnnxNode& node, const Value& codes) {
  return quantized_convolution({codes, node.optional_input(2), node.input(1)}, quantized_input(node, 3, 4, 5),
                               node.input(6), node.input(7), node.optional_input(8), read_window(node),
                               node.integer("group", 1));
}

}  // namespace isomorph
