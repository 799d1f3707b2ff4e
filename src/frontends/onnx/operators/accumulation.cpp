#include "frontends/onnx/operators/window.h"
#include "ops/broadcast.h"
#include "ops/primitives/accumulate.h"
#include "ops/primitives/check.h"
#include "ops/primitives/conversion.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"

namespace isomorph {
namespace {

Value cumulative(const OnnxNode& node, Combiner combiner) {
  Value x = node.input(0);
  const std::vector<std::int64_t> axes = node.constant_integers(1);
  if (axes.size() != 1) invalid("there should be one axis");
  const std::int64_t axis = normalize_axis(axes[0], x.rank());
  const bool backward = node.flag("reverse");
  if (backward) x = reverse(x, axis);
  if (node.flag("exclusive")) {
    const Index none(x.rank(), 0);
    x = pad(x, with(none, axis, 1), with(none, axis, -1), PadMode::constant,
            scalar(x.dtype(), combiner == Combiner::sum ? 0 : 1));
  }
  x = running_total(combiner, x, axis);
  return backward ? reverse(x, axis) : x;
}

/// Each element's position in row-major order. Gathering from it turns indices into checked positions.
Value positions_in(const Shape& shape) { return reshape(iota(DType::i64, product(shape)), shape); }

/// The mean of each row and its updates. That of integers is rounded down.
Value average_rows(const Value& table, const Value& rows, const Value& updates) {
  const DType wide = is_float(table.dtype()) ? DType::f64 : builtin_number_of(table.dtype());
  const auto ones = [&](const Value& like) { return full(wide, {like.shape()[0], 1}, 1); };
  const Value counts = update_rows(ones(table), rows, ones(updates), Combiner::sum);
  if (is_float(wide)) {
    return cast(table.dtype(), update_rows(cast(wide, table), rows, cast(wide, updates), Combiner::sum) / counts);
  }
  // Quotients and remainders are added apart, as the sum itself may overflow.
  const auto sum_of = [&](Op part) {
    const Value own = apply(part, {cast(wide, table), counts});
    const Value shares = take(counts, rows, 0);
    return update_rows(own, rows, apply(part, {cast(wide, updates), shares}), Combiner::sum);
  };
  const Value rests = sum_of(Op::remainder);
  const Value carried = rests / counts;
  const Value rounded_down = carried - cast(wide, less(rests, carried * counts));
  return cast(table.dtype(), sum_of(Op::divide) + rounded_down);
}

/// `positions` number the slices that the first `depth` axes of the data pick.
Value scatter(const OnnxNode& node, const Value& positions, std::int64_t depth) {
  const Value data = node.input(0);
  const Shape row = tail(data.shape(), depth);
  const Value table = reshape(data, {product(part(data.shape(), 0, depth)), product(row)});
  const Value rows = reshape(positions, {product(positions.shape())});
  const Value updates = reshape(require_shape(node.input(2), joined({positions.shape(), row}), "the tensor of updates"),
                                {rows.shape()[0], product(row)});

  constexpr std::array<std::optional<Combiner>, 5> combiners{std::nullopt, Combiner::sum, Combiner::product,
                                                             Combiner::min, Combiner::max};
  const std::size_t reduction = node.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  return reshape(reduction < combiners.size() ? update_rows(table, rows, updates, combiners.at(reduction))
                                              : average_rows(table, rows, updates),
                 data.shape());
}

Value scatter_elements(const OnnxNode& node) {
  const Value data = node.input(0);
  return scatter(node, take_along(positions_in(data.shape()), node.input(1), node.integer("axis", 0)), data.rank());
}

Value scatter_slices(const OnnxNode& node) {
  const Value data = node.input(0);
  const Value indices = node.input(1);
  expect_rank(indices.tensor_type(), 1);
  const std::int64_t depth = data.rank() + indices.rank() - 1 - node.input(2).rank();
  if (depth < 0 || depth > data.rank()) bad_shape("the rank of the updates does not fit those of the data and indices");
  const Value points =
      require_shape(indices, with(indices.shape(), indices.rank() - 1, depth), "the tensor of indices");
  return scatter(node, emit(TakePoints{0}, {positions_in(part(data.shape(), 0, depth)), points}), depth);
}

Value max_unpool(const OnnxNode& node) {
  const Value x = node.input(0);
  expect_rank(x.tensor_type(), 3);
  const Window window = read_window(node, tail(x.shape(), 2));
  Shape shape = x.shape();
  for (std::size_t axis = 0; axis < window.taps.size(); ++axis) {
    shape[axis + 2] =
        (shape[axis + 2] - 1) * window.strides[axis] + window.span(axis) - window.before[axis] - window.after[axis];
  }
  if (node.optional_input(2)) shape = node.integer_input(2);
  for (Expr& extent : shape) {
    require_that(0 <= extent, "the result would have a size of {}", {extent});
    extent = max(extent, 0);
  }
  const Expr count = product(x.shape());
  const Value rows = reshape(require_shape(node.input(1), x.shape(), "the tensor of indices"), {count});
  return reshape(update_rows(full(x.dtype(), {product(shape), 1}, 0), rows, reshape(x, {count, 1}), std::nullopt),
                 shape);
}

void import_accumulations(OnnxTable& onnx) {
  onnx.add("CumSum", Since{11}, [](const OnnxNode& node) { return cumulative(node, Combiner::sum); });
  onnx.add("CumProd", Since{26}, [](const OnnxNode& node) { return cumulative(node, Combiner::product); });
  onnx.add("Scatter", Since{9}, scatter_elements);
  onnx.add("ScatterElements", Since{11}, scatter_elements);
  onnx.add("ScatterND", Since{11}, scatter_slices);
  onnx.add("MaxUnpool", Since{9}, max_unpool);
  onnx.add("Det", Since{11}, [](const OnnxNode& node) { return determinant(node.input(0)); });
}

const bool registered = register_onnx(import_accumulations);

}  // namespace
}  // namespace isomorph
