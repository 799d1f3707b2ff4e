#include "ops/library/signal.h"

#include "frontends/onnx/node.h"
#include "ops/primitives/dims.h"

namespace isomorph {
namespace {

Value import_dft(const OnnxNode& node, std::int64_t axis) {
  return dft(node.input(0), axis, node.optional_size(1), node.flag("inverse"), node.flag("onesided"));
}

Value import_stft(const OnnxNode& node) {
  const Expr step = read_integer(node.input(1));
  return stft(node.input(0), step, node.optional_input(2), node.optional_size(3), node.flag("onesided", true));
}

Value window_of(const OnnxNode& node, const std::vector<double>& weights) {
  return cosine_window(read_integer(node.input(0)), weights, node.flag("periodic", true),
                       node.dtype("output_datatype", DType::f32));
}

Value mel_weight_matrix(const OnnxNode& node) {
  const Expr filters = read_integer(node.input(0));
  return mel_filters(filters, read_integer(node.input(1)), node.input(2), node.input(3), node.input(4),
                     node.dtype("output_datatype", DType::f32));
}

void import_signal(OnnxTable& onnx) {
  onnx.add("DFT", Since{17}, [](const OnnxNode& node) { return import_dft(node, node.integer("axis", 1)); });
  onnx.add("DFT", Since{20}, [](const OnnxNode& node) {
    const std::vector<std::int64_t> axis = node.optional_input(2) ? node.constant_integers(2) : Extents{-2};
    if (axis.size() != 1) invalid("the axis must be one number");
    return import_dft(node, axis[0]);
  });
  onnx.add("STFT", Since{17}, import_stft);
  onnx.add("HannWindow", Since{17}, [](const OnnxNode& node) { return window_of(node, {0.5, -0.5}); });
  onnx.add("BlackmanWindow", Since{17}, [](const OnnxNode& node) { return window_of(node, {0.42, -0.5, 0.08}); });
  onnx.add("HammingWindow", Since{17}, [](const OnnxNode& node) { return window_of(node, {25.0 / 46, -21.0 / 46}); });
  onnx.add("HammingWindow", Since{29},
           [](const OnnxNode& node) { return window_of(node, {node.real("alpha", 0.54), -node.real("beta", 0.46)}); });
  onnx.add("MelWeightMatrix", Since{17}, mel_weight_matrix);
}

const bool registered = register_onnx(import_signal);

}  // namespace
}  // namespace isomorph
