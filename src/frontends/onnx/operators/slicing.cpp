// Operators that cut, join, pad, gather and scatter.

#include "frontends/onnx/node.h"
#include "ops/library/indexing.h"
#include "ops/library/parts.h"
#include "ops/library/shapes.h"

namespace isomorph {
namespace {

std::optional<Axes> listed_axes(const OnnxNode& node) {
  return node.has("axes") ? std::optional(node.integers("axes")) : std::nullopt;
}

std::optional<Axes> axes_at(const OnnxNode& node, std::size_t position) {
  return node.optional_input(position) ? std::optional(node.constant_integers(position)) : std::nullopt;
}

Value slice_by_inputs(const OnnxNode& node) {
  const Index starts = node.integer_input(1);
  const Index ends = node.integer_input(2);
  const auto axes = axes_at(node, 3);
  return strided_slice(node.input(0), starts, ends, axes,
                       node.optional_input(4) ? std::optional(node.integer_input(4)) : std::nullopt);
}

/// Without `sizes` the pieces are equal, but for a shorter last one from opset 18 on.
Outputs import_split(const OnnxNode& node, Shape sizes) {
  const Value x = node.input(0);
  const std::int64_t axis = normalize_axis(node.integer("axis", 0), x.rank());
  const auto count = static_cast<std::int64_t>(node.output_count());
  if (node.opset() >= 18) expect_count(count, node.integer("num_outputs", count), "outputs");
  if (sizes.empty()) {
    sizes.assign(count, ceil_div(x.shape()[axis], count));
    if (node.opset() >= 18) sizes.back() = x.shape()[axis] - sizes.front() * (count - 1);
  }
  expect_count(sizes.size(), count, "sizes to split into");
  return split(x, sizes, axis);
}

PadMode pad_mode(const OnnxNode& node) { return PadMode(node.choice("mode", {"constant", "edge", "reflect", "wrap"})); }

Value pad_by_inputs(const OnnxNode& node) {
  const auto axes = axes_at(node, 3);
  const Value filler = node.optional_input(2);
  return pad_axes(node.input(0), node.integer_input(1), axes, pad_mode(node),
                  filler && !product(filler.shape()).is(0) ? filler : Value());
}

Scattering scattering(const OnnxNode& node) {
  return Scattering(node.choice("reduction", {"none", "add", "mul", "min", "max", "mean"}));
}

Value scatter_elements(const OnnxNode& node) {
  return scatter_along(node.input(0), node.input(1), node.input(2), node.integer("axis", 0), scattering(node));
}

void import_slicing(OnnxTable& onnx) {
  onnx.add("Slice", Since{1}, [](const OnnxNode& node) {
    return strided_slice(node.input(0), shape_of(node.integers("starts")), shape_of(node.integers("ends")),
                         listed_axes(node), {});
  });
  onnx.add("Slice", Since{10}, slice_by_inputs);
  onnx.add("Split", Since{2},
           [](const OnnxNode& node) { return import_split(node, shape_of(node.integers("split"))); });
  for (const Since since : {Since{13}, Since{18}}) {
    onnx.add("Split", since, [](const OnnxNode& node) {
      return import_split(node, node.optional_input(1) ? node.integer_input(1) : Shape{});
    });
  }
  onnx.add("Concat", Since{4}, [](const OnnxNode& node) {
    return concat(node.inputs(), normalize_axis(node.integer("axis"), node.input(0).rank()));
  });
  onnx.add("Pad", Since{2}, [](const OnnxNode& node) {
    const Value x = node.input(0);
    return pad_axes(x, shape_of(node.integers("pads")), {}, pad_mode(node), scalar(x.dtype(), node.real("value", 0)));
  });
  onnx.add("Pad", Since{11}, pad_by_inputs);
  onnx.add("CenterCropPad", Since{18}, [](const OnnxNode& node) {
    return center_crop_pad(node.input(0), node.integer_input(1), listed_axes(node));
  });
  onnx.add("Gather", Since{1},
           [](const OnnxNode& node) { return take(node.input(0), node.input(1), node.integer("axis", 0)); });
  onnx.add("GatherElements", Since{11},
           [](const OnnxNode& node) { return take_along(node.input(0), node.input(1), node.integer("axis", 0)); });
  onnx.add("GatherND", Since{11}, [](const OnnxNode& node) {
    const Value indices = node.input(1);
    if (indices.rank() > 0 && !indices.shape().back().as_integer()) node.constant_shape(1);
    return gather_points(node.input(0), indices, node.integer("batch_dims", 0));
  });
  onnx.add("ReverseSequence", Since{10}, [](const OnnxNode& node) {
    return reverse_sequence(node.input(0), node.input(1), node.integer("batch_axis", 1), node.integer("time_axis", 0));
  });
  onnx.add("Scatter", Since{9}, scatter_elements);
  onnx.add("ScatterElements", Since{11}, scatter_elements);
  onnx.add("ScatterND", Since{11}, [](const OnnxNode& node) {
    return scatter_points(node.input(0), node.input(1), node.input(2), scattering(node));
  });
}

const bool registered = register_onnx(import_slicing);

}  // namespace
}  // namespace isomorph
