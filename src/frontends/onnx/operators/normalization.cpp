#include "ops/library/normalization.h"

#include "frontends/onnx/node.h"
#include "ops/primitives/elementwise.h"

namespace isomorph {
namespace {

double epsilon_of(const OnnxNode& node) { return node.real("epsilon", 1e-5); }

Outputs batch_normalization(const OnnxNode& node, bool training) {
  const double momentum = node.real("momentum", 0.9);
  // With spatial=0 the parameters cover more than the channels, which their shapes show.
  if (node.opset() < 9) node.ignore("spatial");
  const std::array in{node.input(0), node.input(1), node.input(2), node.input(3), node.input(4)};
  if (training) return batch_norm_training(in[0], in[1], in[2], in[3], in[4], epsilon_of(node), momentum);
  return batch_norm(in[0], in[1], in[2], in[3], in[4], epsilon_of(node));
}

/// Before opset 21 the scale and bias were given for each group, not for each channel.
Value group_normalization(const OnnxNode& node) {
  node.ignore("stash_type");
  return group_norm(node.input(0), node.input(1), node.input(2), node.integer("num_groups"), epsilon_of(node),
                    node.opset() < 21);
}

DType stash_of(const OnnxNode& node) { return node.dtype("stash_type", DType::f32); }

/// The input, in the type in which statistics are kept.
Value stashed(const OnnxNode& node) {
  return stash_of(node) == DType::f64 ? cast(DType::f64, node.input(0)) : widened(node.input(0));
}

Outputs layer_normalization(const OnnxNode& node) {
  const auto [y, mean, inverse] =
      layer_norm(stashed(node), node.input(1), node.optional_input(2), node.integer("axis", -1), epsilon_of(node));
  return {cast(node.input(0).dtype(), y), cast(stash_of(node), mean), cast(stash_of(node), inverse)};
}

Outputs rms_normalization(const OnnxNode& node, const Value& x) {
  const auto [y, inverse] = rms_norm(x, node.input(1), node.integer("axis", -1), epsilon_of(node));
  return {cast(node.input(1).dtype(), y), inverse};
}

void import_normalization(OnnxTable& onnx) {
  // Before opset 14, asking for the statistics meant training.
  onnx.add("BatchNormalization", Since{7},
           [](const OnnxNode& node) { return batch_normalization(node, node.has_output(1)); });
  onnx.add("BatchNormalization", Since{14},
           [](const OnnxNode& node) { return batch_normalization(node, node.flag("training_mode")); });
  onnx.add("InstanceNormalization", Since{1}, [](const OnnxNode& node) {
    return instance_norm(node.input(0), node.input(1), node.input(2), epsilon_of(node));
  });
  onnx.add("GroupNormalization", Since{18}, group_normalization);
  onnx.add("GroupNormalization", Since{21}, group_normalization);
  // It became standard in opset 17, but ONNX Runtime's optimiser writes it into older models.
  onnx.add("LayerNormalization", Since{1}, layer_normalization);
  onnx.add("RMSNormalization", Since{23},
           [](const OnnxNode& node) { return rms_normalization(node, stashed(node)).values[0]; });
  // ONNX Runtime has this one in the default domain.
  onnx.add("SimplifiedLayerNormalization", Since{1}, [](const OnnxNode& node) {
    node.ignore("stash_type");
    return rms_normalization(node, widened(node.input(0)));
  });
  onnx.add("MeanVarianceNormalization", Since{9}, [](const OnnxNode& node) {
    const Value x = node.input(0);
    const Axes axes = node.integers("axes", {0, 2, 3});
    return mean_variance_norm(x, axes.empty() ? axis_range(0, x.rank()) : axes, node.real("epsilon", 1e-9));
  });
  onnx.add("LpNormalization", Since{1},
           [](const OnnxNode& node) { return lp_norm(node.input(0), node.integer("axis", -1), node.integer("p", 2)); });
  onnx.add("LRN", Since{1}, [](const OnnxNode& node) {
    return local_response_norm(node.input(0), node.integer("size"), node.real("alpha", 1e-4), node.real("beta", 0.75),
                               node.real("bias", 1));
  });
}

const bool registered = register_onnx(import_normalization);

}  // namespace
}  // namespace isomorph
