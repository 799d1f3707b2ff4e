#include "ops/library/signal.h"

#include "frontends/onnx/node.h"
#include "ops/library/parts.h"
#include "ops/lists.h"

namespace isomorph {
namespace {

Value import_dft(const OnnxNode& node, const Value& x, std::int64_t axis) {
  return dft(x, axis, node.optional_size(1), node.flag("inverse"), node.flag("onesided"));
}

Value dft_along_input(const OnnxNode& node) {
  if (!node.optional_input(2)) return import_dft(node, node.input(0), -2);
  const Value x = node.input(0);
  expect_rank(x.tensor_type(), 2);
  const Expr axis = checked_axis(read_list(node.input(2), 1, "axes").front(), x.rank());
  if (const auto known = axis.as_integer()) return import_dft(node, x, *known);
  require_that(axis != x.rank() - 1, "the last axis holds the parts of complex numbers, and cannot be transformed");
  const Shape signals = part(x.shape(), 0, x.rank() - 1);
  const Value y = import_dft(node, reshape(x, joined({around_axis(signals, axis), {x.shape().back()}})), 1);
  return reshape(y, joined({with_extent_at(signals, axis, y.shape()[1]), {y.shape().back()}}));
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
  onnx.add("DFT", Since{17},
           [](const OnnxNode& node) { return import_dft(node, node.input(0), node.integer("axis", 1)); });
  onnx.add("DFT", Since{20}, dft_along_input);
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
