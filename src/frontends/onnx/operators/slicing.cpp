// Operators that cut, join, pad and gather.

#include <fmt/core.h>

#include <algorithm>

#include "expr/analysis.h"
#include "frontends/onnx/node.h"
#include "frontends/onnx/operators/strict_indices.h"
#include "ops/broadcast.h"
#include "ops/primitives/check.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"

namespace isomorph {

namespace {

/// No axis is this long, and sums of a few such numbers do not overflow.
constexpr std::int64_t endless = std::int64_t{1} << 56;

/// Exporters write "to the end" as some large number.
constexpr std::int64_t large = 1'000'000;

void expect_count(std::size_t given, std::size_t needed, std::string_view what) {
  if (given != needed) invalid(fmt::format("there are {} {}, but {} are needed", given, what, needed));
}

Expr at_unit_sizes(const Expr& size) {
  return map_nodes(size, [](const Expr& node) { return node.is_symbol() ? Expr(1) : node; });
}

/// Where a bound of a slice lies on an axis, kept within [low, high].
Expr slice_bound(const Expr& bound, const Expr& extent, const Expr& low, const Expr& high) {
  if (const auto number = bound.as_integer()) {
    if (*number >= endless || (*number >= large && try_assume(extent <= *number))) return high;
    if (*number <= -endless || (*number <= -large && try_assume(extent < -*number))) return min(low, high);
  } else if (provably(0 <= bound) && !(high.as_integer() && provably(at_unit_sizes(bound) > high))) {
    // A bound that was computed from shapes hardly ever lies past the end, unless the smallest input takes it there.
    if (try_assume(bound <= high)) return bound;
  }
  const Expr finite = bound.bounds().low < -endless ? clamp(bound, -endless, endless) : bound;
  return min(max(from_either_end(finite, extent), low), high);
}

Value strided_slice(const Value& x, const Index& starts, const Index& ends, const Axes& axes, const Index& steps) {
  expect_count(ends.size(), starts.size(), "ends");
  expect_count(axes.size(), starts.size(), "axes");
  expect_count(steps.size(), starts.size(), "steps");
  Slice op{Index(x.rank(), 0), Index(x.rank(), 1), x.shape()};
  for (std::size_t i = 0; const std::int64_t axis : normalize_axes(axes, x.rank())) {
    const Expr& extent = x.shape()[axis];
    const Expr step = clamp(steps[i], -endless, endless);
    require_that(step != 0, "the step of a slice cannot be 0");
    const Expr backward = select(step < 0, 1, 0);
    // Left as it is, a small start gives x[1:] the same size as x[:-1]. Past the end, it selects nothing.
    const bool is_plain = provably(0 < step) && starts[i].bounds().low >= 0 && starts[i].bounds().high < large;
    const Expr start = is_plain ? starts[i] : slice_bound(starts[i], extent, 0, extent - backward);
    const Expr end = slice_bound(ends[i], extent, -backward, extent - backward);
    const Expr distance = select(step < 0, start - end, end - start);
    op.starts[axis] = start;
    // An endless step is never taken, and would overflow as a stride.
    op.steps[axis] = step.is(endless) || step.is(-endless) ? step / endless : step;
    op.shape[axis] = ceil_div(start.is(0) && step.is(1) ? end : max(distance, 0), max(step, -step));
    ++i;
  }
  const bool is_whole = same(op.shape, x.shape()) && same(op.steps, Index(x.rank(), 1));
  return is_whole ? x : emit(op, {x});
}

Value slice_by_attributes(const OnnxNode& node) {
  const Index starts = shape_of(node.integers("starts"));
  return strided_slice(node.input(0), starts, shape_of(node.integers("ends")),
                       node.integers("axes", axis_range(0, std::ssize(starts))), Index(starts.size(), 1));
}

Value slice_by_inputs(const OnnxNode& node) {
  const Index starts = node.integer_input(1);
  const Index ends = node.integer_input(2);
  const Axes axes = node.optional_input(3) ? node.constant_integers(3) : axis_range(0, std::ssize(starts));
  return strided_slice(node.input(0), starts, ends, axes,
                       node.optional_input(4) ? node.integer_input(4) : Index(starts.size(), 1));
}

/// Without `sizes` the pieces are equal, but for a shorter last one from opset 18 on.
Outputs split(const OnnxNode& node, Shape sizes) {
  const Value x = node.input(0);
  const std::int64_t axis = normalize_axis(node.integer("axis", 0), x.rank());
  const Expr& extent = x.shape()[axis];
  const auto count = static_cast<std::int64_t>(node.output_count());
  if (node.opset() >= 18) expect_count(count, node.integer("num_outputs", count), "outputs");
  if (sizes.empty()) {
    sizes.assign(count, ceil_div(extent, count));
    if (node.opset() >= 18) sizes.back() = extent - sizes.front() * (count - 1);
  }
  expect_count(sizes.size(), count, "sizes to split into");
  Expr total = 0;
  for (const Expr& size : sizes) total = total + size;
  require_that(total == extent, fmt::format("an axis of size {{}} cannot be split into {}", shape_holes(sizes.size())),
               joined({{extent}, sizes}));

  std::vector<Value> pieces;
  Expr start = 0;
  for (const Expr& size : sizes) {
    pieces.push_back(slice(x, axis, start, size));
    start = start + size;
  }
  return pieces;
}

Value pad_axes(const OnnxNode& node, const Index& amounts, const Axes& axes, const Value& filler) {
  const Value x = node.input(0);
  expect_count(amounts.size(), 2 * axes.size(), "pads");
  Index before(x.rank(), 0);
  Index after(x.rank(), 0);
  for (std::size_t i = 0; const std::int64_t axis : normalize_axes(axes, x.rank())) {
    before[axis] = amounts[i];
    after[axis] = amounts[axes.size() + i++];
  }
  return pad(x, before, after, static_cast<PadMode>(node.choice("mode", {"constant", "edge", "reflect", "wrap"})),
             filler);
}

Value pad_by_attributes(const OnnxNode& node) {
  const Value x = node.input(0);
  return pad_axes(node, shape_of(node.integers("pads")), axis_range(0, x.rank()),
                  scalar(x.dtype(), node.real("value", 0)));
}

Value pad_by_inputs(const OnnxNode& node) {
  const Axes axes = node.optional_input(3) ? node.constant_integers(3) : axis_range(0, node.input(0).rank());
  const Value filler = node.optional_input(2);
  return pad_axes(node, node.integer_input(1), axes, filler && !product(filler.shape()).is(0) ? filler : Value());
}

Value center_crop_pad(const OnnxNode& node) {
  const Value x = node.input(0);
  const Shape sizes = node.integer_input(1);
  const Axes axes = normalize_axes(node.integers("axes", axis_range(0, x.rank())), x.rank());
  expect_count(sizes.size(), axes.size(), "sizes");
  Index before(x.rank(), 0);
  Index after(x.rank(), 0);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Expr growth = sizes[i] - x.shape()[axes[i]];
    before[axes[i]] = select(growth < 0, -(-growth / 2), growth / 2);
    after[axes[i]] = growth - before[axes[i]];
  }
  return pad(x, before, after);
}

Value gather_points(const OnnxNode& node) {
  const Value x = node.input(0);
  const Value indices = node.input(1);
  const std::int64_t batch_axes = node.integer("batch_dims", 0);
  expect_axes({batch_axes}, x.tensor_type());
  expect_axes({batch_axes}, indices.tensor_type());
  if (!indices.shape().back().as_integer()) node.constant_shape(1);
  const Shape batched = joined({part(indices.shape(), 0, batch_axes), tail(x.shape(), batch_axes)});
  return emit(TakePoints{batch_axes}, {broadcast_to(x, batched), indices});
}

Value reverse_sequence(const OnnxNode& node) {
  const Value x = node.input(0);
  const Axes axes = normalize_axes({node.integer("batch_axis", 1), node.integer("time_axis", 0)}, x.rank());
  const Value given = require_shape(node.input(1), {x.shape()[axes[0]]}, "the lengths");
  const Value lengths = along_axis(checked_below(given, x.shape()[axes[1]] + 1), axes[0], x.rank());
  const Value times = along_axis(iota(lengths.dtype(), x.shape()[axes[1]]), axes[1], x.rank());
  const Value sources = apply(Op::select, {less(times, lengths), lengths - 1 - times, times});
  return take_along(x, broadcast_to(sources, x.shape()), axes[1]);
}

void import_slicing(OnnxTable& onnx) {
  onnx.add("Slice", Since{1}, slice_by_attributes);
  onnx.add("Slice", Since{10}, slice_by_inputs);
  onnx.add("Split", Since{2}, [](const OnnxNode& node) { return split(node, shape_of(node.integers("split"))); });
  for (const Since since : {Since{13}, Since{18}}) {
    onnx.add("Split", since, [](const OnnxNode& node) {
      return split(node, node.optional_input(1) ? node.integer_input(1) : Shape{});
    });
  }
  onnx.add("Concat", Since{4}, [](const OnnxNode& node) {
    return concat(node.inputs(), normalize_axis(node.integer("axis"), node.input(0).rank()));
  });
  onnx.add("Pad", Since{2}, pad_by_attributes);
  onnx.add("Pad", Since{11}, pad_by_inputs);
  onnx.add("CenterCropPad", Since{18}, center_crop_pad);
  onnx.add("Gather", Since{1},
           [](const OnnxNode& node) { return take(node.input(0), node.input(1), node.integer("axis", 0)); });
  onnx.add("GatherElements", Since{11},
           [](const OnnxNode& node) { return take_along(node.input(0), node.input(1), node.integer("axis", 0)); });
  onnx.add("GatherND", Since{11}, gather_points);
  onnx.add("ReverseSequence", Since{10}, reverse_sequence);
}

const bool registered = register_onnx(import_slicing);

}  // namespace

}  // namespace isomorph
