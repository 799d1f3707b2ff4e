// Convolution and pooling.

#include "frontends/onnx/operators/window.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "ops/broadcast.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"

namespace isomorph {

namespace {

enum class AutoPad : std::uint8_t { none, same_upper, same_lower, valid };

AutoPad auto_pad_of(const OnnxNode& node) {
  if (node.text("auto_pad", "").empty()) return AutoPad::none;
  return static_cast<AutoPad>(node.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}));
}

bool keeps_size(AutoPad mode) { return mode == AutoPad::same_upper || mode == AutoPad::same_lower; }

/// An empty list counts as absent.
std::vector<std::int64_t> list_or(const OnnxNode& node, std::string_view name,
                                  const std::vector<std::int64_t>& fallback) {
  const std::vector<std::int64_t> list = node.integers(name);
  return list.empty() ? fallback : list;
}

Shape space_of(const Value& x) {
  expect_rank(x.tensor_type(), 3);
  return tail(x.shape(), 2);
}

Value plus_bias(const Value& y, const Value& bias) {
  if (!bias) return y;
  return y + along_axis(widened(require_shape(bias, {y.shape()[1]}, "the bias")), 1, y.rank());
}

Value import_conv(const OnnxNode& node) {
  const Window window = read_conv_window(node, 0, 1);
  const Value x = widened(node.input(0));
  const Value y = conv(x, widened(node.input(1)), window, node.integer("group", 1));
  return cast(node.input(0).dtype(), plus_bias(y, node.optional_input(2)));
}

Value import_conv_transpose(const OnnxNode& node) {
  Window window = read_conv_window(node, 0, 1);
  const Value x = widened(node.input(0));
  const Shape space = space_of(x);
  const AutoPad mode = auto_pad_of(node);
  const Extents extra = list_or(node, "output_padding", Extents(space.size(), 0));
  Shape wanted = shape_of(node.integers("output_shape"));
  if (wanted.size() == x.shape().size()) wanted = tail(wanted, 2);
  if (extra.size() != space.size() || (!wanted.empty() && wanted.size() != space.size())) {
    invalid(fmt::format("output_padding and output_shape must each cover {} axes", space.size()));
  }
  for (std::size_t axis = 0; axis < space.size(); ++axis) {
    if (!wanted.empty() || keeps_size(mode)) {
      const Expr size = wanted.empty() ? space[axis] * window.strides[axis] : wanted[axis];
      const Expr excess = (space[axis] - 1) * window.strides[axis] + window.span(axis) + extra[axis] - size;
      // What an explicit output_shape asks beyond the whole result comes at the end, like output_padding.
      const Expr shared = wanted.empty() ? excess : max(excess, 0);
      window.before[axis] = (shared + (mode == AutoPad::same_upper ? 0 : 1)) / 2;
      window.after[axis] = excess - window.before[axis];
    }
    window.after[axis] = window.after[axis] - extra[axis];
  }
  const Value y = conv_transpose(x, widened(node.input(1)), window, node.integer("group", 1));
  return cast(node.input(0).dtype(), plus_bias(y, node.optional_input(2)));
}

struct Pooling {
  Value x;
  Shape space;
  Window window;
  bool rounds_up;
  Shape positions;

  Pooling(const OnnxNode& node, Value input)
      : x(std::move(input)),
        space(space_of(x)),
        window(read_window(node, space)),
        rounds_up(node.flag("ceil_mode") && auto_pad_of(node) == AutoPad::none),
        positions(window.positions(space, rounds_up ? Overhang::if_last : Overhang::if_first)) {}

  Value sums_of(const Value& terms) const { return pool(Combiner::sum, terms, window, positions); }
};

/// How many elements each window has. The padding may count, but never what sticks out of it by rounding up.
Value window_sizes(const Pooling& pooling, DType dtype, bool counts_padding) {
  Window window = pooling.window;
  Shape counted{1, 1};
  Expr all_inside = boolean(true);
  for (std::size_t axis = 0; axis < pooling.space.size(); ++axis) {
    counted.push_back(pooling.space[axis] + (counts_padding ? window.before[axis] + window.after[axis] : 0));
    if (counts_padding) window.before[axis] = 0;
    const Expr reach = (pooling.positions[axis] - 1) * window.strides[axis] + window.span(axis);
    all_inside = all_inside && window.before[axis] == 0 && reach <= counted.back();
  }
  if (provably(all_inside) || (counts_padding && !pooling.rounds_up))
    return dimension(dtype, product(shape_of(window.taps)));
  if (counts_padding && !product(shape_of(window.dilations)).is(1)) {
    unsupported("ONNX's tests and ONNX Runtime disagree on count_include_pad for a dilated window that ceil_mode adds");
  }
  return pool(Combiner::sum, full(dtype, counted, 1), window, pooling.positions);
}

/// For each window, the position within its image of the first element that equals `maxima`.
Value positions_of_maxima(const Pooling& pooling, const Value& maxima) {
  const auto& [x, space, window, rounds_up, positions] = pooling;
  // Each axis of space becomes two: the window's position, and the tap.
  const std::int64_t rank = 2 + 2 * std::ssize(space);
  Value elements = x;
  Value place = scalar(DType::i64, 0);
  Value inside = scalar(DType::boolean, 1);
  Axes tap_axes;
  for (std::size_t axis = 0; axis < space.size(); ++axis) {
    const std::int64_t tap_axis = tap_axes.emplace_back(3 + 2 * axis);
    const Value starts = unsqueeze(iota(DType::i64, positions[axis]), {1}) * static_cast<double>(window.strides[axis]);
    const Value taps = iota(DType::i64, window.taps[axis]) * static_cast<double>(window.dilations[axis]);
    const Value extent = dimension(DType::i64, space[axis]);
    const Value padded = starts + taps;
    const Value wanted = padded - dimension(DType::i64, window.before[axis]);
    const Value nearest = apply(Op::min, {max(wanted, 0), extent - 1});
    const Shape placed = joined({nearest.shape(), Shape(rank - tap_axis - 1, 1)});
    elements = take(elements, nearest, tap_axis - 1);
    place = apply(Op::add, {place * extent, reshape(nearest, placed)});
    inside = inside & reshape(equal(nearest, wanted), placed);
  }
  const Value is_nan = ~equal(elements, elements);
  const Value wins = (equal(elements, unsqueeze(maxima, tap_axes)) | is_nan) & inside;
  return squeeze(reduce(Combiner::min, select(wins, place, dimension(DType::i64, product(space))), tap_axes), tap_axes);
}

Value to_column_major(Value place, const Shape& space) {
  Value result = scalar(DType::i64, 0);
  for (const Expr& size : std::views::reverse(space)) {
    const Value extent = dimension(DType::i64, size);
    result = apply(Op::add, {result * extent, apply(Op::remainder, {place, extent})});
    place = place / extent;
  }
  return result;
}

Outputs max_pool(const OnnxNode& node) {
  const Pooling pooling(node, node.input(0));
  const bool column_major = node.flag("storage_order");
  const Value maxima = pool(Combiner::max, pooling.x, pooling.window, pooling.positions);
  if (!node.has_output(1)) return maxima;

  Value place = positions_of_maxima(pooling, maxima);
  if (column_major) place = to_column_major(place, pooling.space);
  const Shape images = joined({part(maxima.shape(), 0, 2), Shape(pooling.space.size(), 1)});
  const Value image = reshape(iota(DType::i64, product(images)), images);
  return {maxima, image * dimension(DType::i64, product(pooling.space)) + place};
}

/// The p-norm, given how to sum.
Value lp_norm(const OnnxNode& node, const std::function<Value(const Value&)>& sum) {
  const auto p = static_cast<double>(node.integer("p", 2));
  const Value x = widened(node.input(0));
  const auto power = [](const Value& base, double exponent) {
    return apply(Op::pow, {base, scalar(base.dtype(), exponent)});
  };
  return cast(node.input(0).dtype(), p == 2 ? sqrt(sum(x * x)) : power(sum(power(abs(x), p)), 1 / p));
}

Axes space_axes(const Value& x) {
  expect_rank(x.tensor_type(), 2);
  return axis_range(2, x.rank());
}

void import_windows(OnnxTable& onnx) {
  onnx.add("Conv", Since{1}, import_conv);
  onnx.add("ConvTranspose", Since{1}, import_conv_transpose);
  onnx.add(
      "AveragePool", Since{1}, [](const OnnxNode& node) { return average_pool(node, node.input(0)); },
      "Not `count_include_pad` with both `dilations` and `ceil_mode`, where ONNX's tests and ONNX Runtime disagree.");
  onnx.add("MaxPool", Since{1}, max_pool);
  onnx.add("LpPool", Since{2}, [](const OnnxNode& node) {
    return lp_norm(node, [&](const Value& terms) { return Pooling(node, terms).sums_of(terms); });
  });
  onnx.add("GlobalAveragePool", Since{1},
           [](const OnnxNode& node) { return mean(node.input(0), space_axes(node.input(0))); });
  onnx.add("GlobalMaxPool", Since{1},
           [](const OnnxNode& node) { return reduce(Combiner::max, node.input(0), space_axes(node.input(0))); });
  onnx.add("GlobalLpPool", Since{2}, [](const OnnxNode& node) {
    return lp_norm(node, [](const Value& terms) { return reduce(Combiner::sum, terms, space_axes(terms)); });
  });
}

const bool registered = register_onnx(import_windows);

}  // namespace

Value average_pool(const OnnxNode& node, const Value& x) {
  const Pooling pooling(node, x);
  const Value sums = pooling.sums_of(widened(pooling.x));
  return cast(pooling.x.dtype(), sums / window_sizes(pooling, sums.dtype(), node.flag("count_include_pad")));
}

Window read_window(const OnnxNode& node, std::span<const Expr> space, const std::vector<std::int64_t>& taps) {
  const std::int64_t rank = std::ssize(space);
  const Extents ones(rank, 1);
  const AutoPad mode = auto_pad_of(node);
  Extents pads = list_or(node, "pads", Extents(2 * rank, 0));
  const auto is_absurd = [](std::int64_t amount) {
    return amount < 0 || amount > std::numeric_limits<std::int32_t>::max();
  };
  if (std::ssize(pads) != 2 * rank || std::ranges::any_of(pads, is_absurd)) {
    invalid(fmt::format("pads should be {} numbers, none of them negative or beyond 32 bits", 2 * rank));
  }
  if (mode != AutoPad::none) std::ranges::fill(pads, 0);
  Window window{list_or(node, "kernel_shape", taps), list_or(node, "strides", ones), list_or(node, "dilations", ones),
                part(shape_of(pads), 0, rank), tail(shape_of(pads), rank)};
  window.validate(rank);
  if (keeps_size(mode)) window.pad_to_same(space, mode == AutoPad::same_upper);
  return window;
}

Window read_conv_window(const OnnxNode& node, std::size_t data, std::size_t weights) {
  const Shape space = space_of(node.input(data));
  expect_rank(node.input(weights).tensor_type(), std::ssize(space) + 2, std::ssize(space) + 2);
  const Extents sizes = node.constant_shape(weights);
  const Extents taps(sizes.begin() + 2, sizes.end());
  Window window = read_window(node, space, taps);
  if (window.taps != taps) invalid("kernel_shape differs from the shape of the weights");
  return window;
}

}  // namespace isomorph
