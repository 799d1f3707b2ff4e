// Operators that read a shape, or give the same elements another one.

#include "ops/library/shapes.h"

#include "frontends/onnx/node.h"
#include "ops/library/parts.h"
#include "ops/library/reductions.h"
#include "ops/lists.h"
#include "ops/open_ranks.h"

namespace isomorph {
namespace {

Value import_shape(const OnnxNode& node) {
  const Value x = node.input(0);
  const auto bound = [&](std::int64_t axis) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  const std::int64_t start = bound(node.integer("start", 0));
  return dims(part(x.shape(), start, std::max(start, bound(node.integer("end", x.rank())))));
}

Value import_reshape(const OnnxNode& node) {
  // Sizes that come from other shapes are hardly ever the special 0 or -1; those read from data often are.
  return reshape_to(node.input(0), node.integer_input(1), !node.flag("allowzero"),
                    known_integers(node.input(1)).has_value());
}

Value squeeze_axes(const OnnxNode& node, const Axes& axes) {
  const Value x = node.input(0);
  return axes.empty() ? squeeze_ones(x) : squeeze(x, axis_set(axes, x.rank()));
}

Value import_transpose(const OnnxNode& node) {
  const Value x = node.input(0);
  Axes reversed = axis_range(0, x.rank());
  std::ranges::reverse(reversed);
  return transpose(x, node.integers("perm", reversed));
}

OnnxTable::Importer by_squares(Value (*formula)(const Value&, std::int64_t, bool)) {
  return [formula](const OnnxNode& node) {
    return formula(node.input(0), node.integer("blocksize"), node.choice("mode", {"DCR", "CRD"}) == 1);
  };
}

void import_shapes(OnnxTable& onnx) {
  onnx.add("Identity", Since{1}, [](const OnnxNode& node) { return node.input(0); });
  onnx.add("Shape", Since{1}, import_shape);
  onnx.add("Size", Since{1},
           [](const OnnxNode& node) { return dimension(DType::i64, product(node.input(0).shape())); });
  onnx.add("Reshape", Since{5}, import_reshape);
  onnx.add("Flatten", Since{1}, [](const OnnxNode& node) { return flatten(node.input(0), node.integer("axis", 1)); });
  onnx.add("Squeeze", Since{1}, [](const OnnxNode& node) { return squeeze_axes(node, node.integers("axes")); });
  onnx.add("Squeeze", Since{13}, [](const OnnxNode& node) {
    if (!node.optional_input(1)) return squeeze_axes(node, {});
    const Axes axes = node.constant_integers(1);
    return axes.empty() ? node.input(0) : squeeze_axes(node, axes);
  });
  onnx.add("Unsqueeze", Since{1}, [](const OnnxNode& node) {
    if (!node.has("axes")) invalid("the attribute \"axes\" is missing");
    return unsqueeze(node.input(0), node.integers("axes"));
  });
  onnx.add("Unsqueeze", Since{13},
           [](const OnnxNode& node) { return unsqueeze(node.input(0), node.constant_integers(1)); });
  onnx.add("Transpose", Since{1}, import_transpose);
  onnx.add("Expand", Since{8}, [](const OnnxNode& node) { return expand(node.input(0), node.integer_input(1)); });
  onnx.add("Tile", Since{6}, [](const OnnxNode& node) {
    return tile(node.input(0), read_list(node.input(1), node.input(0).rank(), "repeats"));
  });
  onnx.add("DepthToSpace", Since{1}, by_squares(depth_to_space));
  onnx.add("SpaceToDepth", Since{1}, by_squares(space_to_depth));
}

const bool registered = register_onnx(import_shapes);

}  // namespace
}  // namespace isomorph
