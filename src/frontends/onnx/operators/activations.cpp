#include "frontends/onnx/node.h"
#include "ops/broadcast.h"
#include "ops/library/nn.h"
#include "ops/primitives/elementwise.h"

namespace isomorph {

namespace {

using Activation = Value (*)(const Value& x, const OnnxNode& node);

/// Narrow floats go through the whole formula in f32, and are rounded once.
OnnxTable::Importer rounded_once(Activation formula) {
  return [formula](const OnnxNode& node) {
    const Value x = node.input(0);
    return cast(x.dtype(), formula(widened(x), node));
  };
}

Value where_negative(const Value& x, const Value& replacement) { return select(less(x, 0), replacement, x); }

Value swish(const Value& x, const OnnxNode& node) {
  const double alpha = node.real("alpha", 1);
  return x * sigmoid(alpha == 1 ? x : x * alpha);
}

Value chosen_gelu(const Value& x, const OnnxNode& node) {
  return gelu(x, node.choice("approximate", {"none", "tanh"}) == 1);
}

template <Activation Gate>
Value gated(const Value& x, const OnnxNode& node) {
  expect_same_dtype(node.input(0).tensor_type(), node.input(1).tensor_type());
  const Value gate = Gate(x, node);
  return gate * widened(require_shape(node.input(1), x.shape(), "the gated input"));
}

Value shrink(const OnnxNode& node) {
  const DType dtype = node.input(0).dtype();
  const Value x = cast(is_float(dtype) ? accumulator_of(dtype) : DType::f64, node.input(0));
  const double threshold = node.real("lambd", 0.5);
  const double bias = node.real("bias", 0);
  const Value upper = apply(Op::select, {less(threshold, x), x - bias, scalar(x.dtype(), 0)});
  return cast(dtype, apply(Op::select, {less(x, -threshold), x + bias, upper}));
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
  const auto add = [&](std::string_view op_type, Since since, Activation formula) {
    onnx.add(op_type, since, rounded_once(formula));
  };
  onnx.add("Relu", Since{1}, [](const OnnxNode& node) { return relu(node.input(0)); });
  onnx.add("PRelu", Since{7},
           [](const OnnxNode& node) { return where_negative(node.input(0), node.input(0) * node.input(1)); });
  add("LeakyRelu", Since{1},
      [](const Value& x, const OnnxNode& node) { return leaky_relu(x, node.real("alpha", 0.01)); });
  add("Elu", Since{1}, [](const Value& x, const OnnxNode& node) { return elu(x, node.real("alpha", 1)); });
  add("Selu", Since{6}, [](const Value& x, const OnnxNode& node) {
    return elu(x, node.real("alpha", 1.6732632423543772)) * node.real("gamma", 1.0507009873554805);
  });
  add("Celu", Since{12}, [](const Value& x, const OnnxNode& node) {
    const double alpha = node.real("alpha", 1);
    return where_negative(x, apply(Op::expm1, {x / alpha}) * alpha);
  });
  add("ThresholdedRelu", Since{10},
      [](const Value& x, const OnnxNode& node) { return thresholded_relu(x, node.real("alpha", 1)); });
  add("HardSigmoid", Since{1}, [](const Value& x, const OnnxNode& node) {
    return hard_sigmoid(x, node.real("alpha", 0.2), node.real("beta", 0.5));
  });
  add("HardSwish", Since{14}, [](const Value& x, const OnnxNode&) { return hard_swish(x); });
  add("Softplus", Since{1}, [](const Value& x, const OnnxNode&) { return softplus(x); });
  add("Softsign", Since{1}, [](const Value& x, const OnnxNode&) { return softsign(x); });
  add("Mish", Since{18}, [](const Value& x, const OnnxNode&) { return x * tanh(softplus(x)); });
  add("Gelu", Since{20}, chosen_gelu);
  add("Swish", Since{24}, swish);
  add("SwiGLU", Since{28}, gated<swish>);
  add("GeGLU", Since{29}, gated<chosen_gelu>);
  onnx.add("Shrink", Since{9}, shrink);
  import_softmax(onnx, "Softmax", softmax);
  import_softmax(onnx, "LogSoftmax", log_softmax);
}

const bool registered = register_onnx(import_activations);

}  // namespace

}  // namespace isomorph
