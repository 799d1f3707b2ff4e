#include "ops/library/activations.h"

#include "frontends/onnx/node.h"
#include "ops/library/parts.h"
#include "ops/library/reductions.h"

namespace isomorph {
namespace {

using Reader = Value (*)(const Value& x, const OnnxNode& node);

Value read_swish(const Value& x, const OnnxNode& node) { return swish(x, node.real("alpha", 1)); }
Value read_gelu(const Value& x, const OnnxNode& node) {
  return gelu(x, node.choice("approximate", {"none", "tanh"}) == 1);
}

template <Reader Gate>
Value gated(const Value& x, const OnnxNode& node) {
  expect_same_dtype(x.tensor_type(), node.input(1).tensor_type());
  const Value gate = Gate(widened(x), node);
  return cast(x.dtype(), gate * widened(require_shape(node.input(1), x.shape(), "the gated input")));
}

void import_softmax(OnnxTable& onnx, std::string_view op_type, Value (*formula)(const Value&, const Axes&)) {
  // Before opset 13, these spanned every axis from `axis` onward.
  onnx.add(op_type, Since{1}, [formula](const OnnxNode& node) {
    const Value x = node.input(0);
    return formula(x, axis_range(normalize_axis(node.integer("axis", 1), x.rank()), x.rank()));
  });
  onnx.add(op_type, Since{13},
           [formula](const OnnxNode& node) { return formula(node.input(0), {node.integer("axis", -1)}); });
}

void import_activations(OnnxTable& onnx) {
  const auto add = [&](std::string_view op_type, Since since, Reader read) {
    onnx.add(op_type, since, [read](const OnnxNode& node) { return read(node.input(0), node); });
  };
  onnx.add("Relu", Since{1}, of_input(relu));
  onnx.add("HardSwish", Since{14}, of_input(hard_swish));
  onnx.add("Softplus", Since{1}, of_input(softplus));
  onnx.add("Softsign", Since{1}, of_input(softsign));
  onnx.add("Mish", Since{18}, of_input(mish));
  add("PRelu", Since{7}, [](const Value& x, const OnnxNode& node) { return prelu(x, node.input(1)); });
  add("LeakyRelu", Since{1},
      [](const Value& x, const OnnxNode& node) { return leaky_relu(x, node.real("alpha", 0.01)); });
  add("Elu", Since{1}, [](const Value& x, const OnnxNode& node) { return elu(x, node.real("alpha", 1)); });
  add("Selu", Since{6}, [](const Value& x, const OnnxNode& node) {
    return selu(x, node.real("alpha", 1.6732632423543772), node.real("gamma", 1.0507009873554805));
  });
  add("Celu", Since{12}, [](const Value& x, const OnnxNode& node) { return celu(x, node.real("alpha", 1)); });
  add("ThresholdedRelu", Since{10},
      [](const Value& x, const OnnxNode& node) { return thresholded_relu(x, node.real("alpha", 1)); });
  add("HardSigmoid", Since{1}, [](const Value& x, const OnnxNode& node) {
    return hard_sigmoid(x, node.real("alpha", 0.2), node.real("beta", 0.5));
  });
  add("Shrink", Since{9},
      [](const Value& x, const OnnxNode& node) { return shrink(x, node.real("lambd", 0.5), node.real("bias", 0)); });
  add("Gelu", Since{20}, read_gelu);
  add("Swish", Since{24}, read_swish);
  add("SwiGLU", Since{28}, gated<read_swish>);
  add("GeGLU", Since{29}, gated<read_gelu>);
  import_softmax(onnx, "Softmax", softmax);
  import_softmax(onnx, "LogSoftmax", log_softmax);
  // Like them, this spanned every axis from `axis` onward.
  add("Hardmax", Since{1}, [](const Value& x, const OnnxNode& node) {
    const std::int64_t axis = normalize_axis(node.integer("axis", 1), x.rank());
    const Value rows = reshape(x, joined({part(x.shape(), 0, axis), {product(tail(x.shape(), axis))}}));
    return reshape(hardmax(rows, axis), x.shape());
  });
  add("Hardmax", Since{13}, [](const Value& x, const OnnxNode& node) { return hardmax(x, node.integer("axis", -1)); });
}

const bool registered = register_onnx(import_activations);

}  // namespace
}  // namespace isomorph
