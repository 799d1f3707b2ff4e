// Operators and versions that ONNX has dropped, but that old files hold and ONNX Runtime still runs.

#include "frontends/onnx/table.h"
#include "ops/library/activations.h"
#include "ops/library/normalization.h"
#include "ops/library/parts.h"
#include "ops/library/shapes.h"

namespace isomorph {
namespace {

Value affine(const OnnxNode& node) {
  const Value x = node.input(0);
  return cast(x.dtype(), widened(x) * node.real("alpha", 1) + node.real("beta", 0));
}

Value scaled(const OnnxNode& node) { return widened(node.input(0)) * node.real("scale", 1); }

Value scale_image(const OnnxNode& node) {
  expect_rank(node.input(0).tensor_type(), 4);
  const Value y = scaled(node);
  const Value bias = node.has("bias") ? cast(y.dtype(), constant_vector(node.reals("bias"))) : Value();
  return cast(node.input(0).dtype(), plus_bias(y, bias, 1));
}

Value crop(const OnnxNode& node) {
  Value x = node.input(0);
  expect_rank(x.tensor_type(), 4, 4);
  const Shape border = shape_of(node.integers("border"));  // Left, top, right, bottom.
  const Shape sizes = shape_of(node.integers("scale"));
  expect_count(border.size(), 4, "borders");
  if (!sizes.empty()) expect_count(sizes.size(), 2, "sizes in \"scale\"");
  for (const std::int64_t axis : {0, 1}) {
    const Expr& start = border[1 - axis];
    const Expr rest = x.shape()[axis + 2] - start - border[3 - axis];
    x = slice(x, axis + 2, start, sizes.empty() ? rest : sizes[axis]);
  }
  return x;
}

Value normalize_images(const OnnxNode& node) {
  const Value x = node.input(0);
  const Axes axes = node.flag("across_channels") ? Axes{0, 1, 2, 3} : Axes{0, 2, 3};
  expect_rank(x.tensor_type(), 4);
  if (node.flag("normalize_variance", true)) return mean_variance_norm(x, axes, 0);
  const Value wide = widened(x);
  return cast(x.dtype(), wide - mean(wide, axes));
}

OnnxTable::Importer with_two_factors(Value (*formula)(const Value&, double, double)) {
  return [formula](const OnnxNode& node) { return formula(node.input(0), node.real("alpha"), node.real("beta")); };
}

void import_early(OnnxTable& onnx) {
  onnx.add("Affine", Since{1}, affine);
  onnx.add("Scale", Since{1}, [](const OnnxNode& node) { return cast(node.input(0).dtype(), scaled(node)); });
  onnx.add("ImageScaler", Since{1}, scale_image);
  onnx.add("Crop", Since{1}, crop);
  onnx.add("ScaledTanh", Since{1}, with_two_factors(scaled_tanh));
  onnx.add("ParametricSoftplus", Since{1}, with_two_factors(scaled_softplus));
  onnx.add("ThresholdedRelu", Since{1}, as_standard("ThresholdedRelu", 10));
  onnx.add("DynamicSlice", Since{1}, as_standard("Slice", 10));
  onnx.add("MeanVarianceNormalization", Since{1}, normalize_images);
  onnx.add("Reshape", Since{1}, [](const OnnxNode& node) {
    node.ignore("consumed_inputs");
    if (!node.has("shape")) invalid("the attribute \"shape\" is missing");
    return reshape_to(node.input(0), shape_of(node.integers("shape")), true, true);
  });
  // ONNX Runtime writes these into a model that it has optimised for another device.
  onnx.add("MemcpyFromHost", Since{1}, as_standard("Identity", 1));
  onnx.add("MemcpyToHost", Since{1}, as_standard("Identity", 1));
}

const bool registered = register_onnx(import_early);

}  // namespace
}  // namespace isomorph
