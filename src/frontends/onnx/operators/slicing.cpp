// Operators that cut, join, pad, gather and scatter.

#include "frontends/onnx/node.h"
#include "ops/concatenation.h"
#include "ops/library/indexing.h"
#include "ops/library/parts.h"
#include "ops/library/shapes.h"
#include "ops/lists.h"

namespace isomorph {
namespace {

std::optional<Axes> listed_axes(const OnnxNode& node) {
  return node.has("axes") ? std::optional(node.integers("axes")) : std::nullopt;
}

/// Some exporters write an omitted input as an empty tensor.
Value filled_input(const OnnxNode& node, std::size_t position) {
  const Value given = node.optional_input(position);
  return given && !product(given.shape()).is(0) ? given : Value();
}

/// The length that the lists from `first` on must share: a constant, if one of them has such a length.
Expr shared_length(const OnnxNode& node, std::size_t first) {
  for (std::size_t position = first; position < node.input_count(); ++position) {
    const Value list = filled_input(node, position);
    if (list && product(list.shape()).as_integer()) return product(list.shape());
  }
  return product(node.input(first).shape());
}

Value slice_by_inputs(const OnnxNode& node) {
  const Value x = node.input(0);
  const ListedAxes listed(filled_input(node, 3), shared_length(node, 1), x.rank());
  const Index starts = listed.read(node.input(1), 0, "starts");
  const Index ends = listed.read(node.input(2), Interval::infinity, "ends");
  const Value steps = filled_input(node, 4);
  return strided_slice(x, starts, ends, listed.axes(),
                       steps ? std::optional(listed.read(steps, 1, "steps")) : std::nullopt);
}

/// Without sizes the pieces are equal, but for a shorter last one from opset 18 on.
Outputs import_split(const OnnxNode& node, const Value& given) {
  const Value x = node.input(0);
  const std::int64_t axis = normalize_axis(node.integer("axis", 0), x.rank());
  const auto count = static_cast<std::int64_t>(node.output_count());
  if (node.opset() >= 18) expect_count(count, node.integer("num_outputs", count), "outputs");
  Shape sizes(count, ceil_div(x.shape()[axis], count));
  if (node.opset() >= 18) sizes.back() = x.shape()[axis] - sizes.front() * (count - 1);
  if (!given) return split(x, sizes, axis);
  const Expr length = product(given.shape());
  require_that(length == 0 || length == count, "there are {} sizes to split into, but {} are needed", {length, count});
  const Index listed = read_integers(with_extent(reshape(given, {length}), 0, count));
  for (std::int64_t i = 0; i < count; ++i) sizes[i] = select(length == 0, sizes[i], listed[i]);
  return split(x, sizes, axis);
}

PadMode pad_mode(const OnnxNode& node) { return PadMode(node.choice("mode", {"constant", "edge", "reflect", "wrap"})); }

Value pad_by_inputs(const OnnxNode& node) {
  const Value x = node.input(0);
  const Value axes = node.optional_input(3);
  const ListedAxes listed(axes, axes ? product(axes.shape()) : x.rank(), x.rank());
  const Index amounts = listed.read(node.input(1), 0, "pads", 2);
  Value filler = filled_input(node, 2);
  if (filler && !product(filler.shape()).as_integer()) {
    const Expr count = product(filler.shape());
    require_that(count <= 1, "there are {} values to pad with, but 1 is needed", {count});
    filler = with_extent(reshape(filler, {count}), 0, 1);
  }
  return pad_axes(x, amounts, listed.axes(), pad_mode(node), filler);
}

Value import_center_crop_pad(const OnnxNode& node) {
  const Value x = node.input(0);
  const auto axes = listed_axes(node);
  return center_crop_pad(x, read_list(node.input(1), axes ? std::ssize(*axes) : x.rank(), "sizes"), axes);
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
           [](const OnnxNode& node) { return import_split(node, dims(shape_of(node.integers("split")))); });
  for (const Since since : {Since{13}, Since{18}}) {
    onnx.add("Split", since, [](const OnnxNode& node) { return import_split(node, filled_input(node, 1)); });
  }
  onnx.add("Concat", Since{4},
           [](const OnnxNode& node) { return concat_skipping_empty(node.inputs(), node.integer("axis")); });
  onnx.add("Pad", Since{2}, [](const OnnxNode& node) {
    const Value x = node.input(0);
    return pad_axes(x, shape_of(node.integers("pads")), {}, pad_mode(node), scalar(x.dtype(), node.real("value", 0)));
  });
  onnx.add("Pad", Since{11}, pad_by_inputs);
  onnx.add("CenterCropPad", Since{18}, import_center_crop_pad);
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
