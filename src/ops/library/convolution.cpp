#include "ops/library/loose_window.h"
#include "ops/library/parts.h"
#include "ops/library/sampling.h"
#include "ops/library/windows.h"
#include "ops/primitives/unfold.h"

namespace isomorph {
namespace {

bool keeps_size(Padding padding) { return padding == Padding::same_upper || padding == Padding::same_lower; }

/// Makes the window's padding what a transposed convolution cuts from its result.
void fit_transposed(auto& window, Padding padding, const Shape& space, Extents output_padding, Shape output_shape) {
  if (output_padding.empty()) output_padding.resize(space.size());
  if (output_shape.size() == space.size() + 2) output_shape = tail(output_shape, 2);
  const bool is_sized = !output_shape.empty();
  if (output_padding.size() != space.size() || (is_sized && output_shape.size() != space.size())) {
    bad_argument(fmt::format("output_padding and output_shape must each cover {} axes", space.size()));
  }
  for (std::size_t axis = 0; axis < space.size(); ++axis) {
    if (is_sized || keeps_size(padding)) {
      const Expr size = is_sized ? output_shape[axis] : space[axis] * window.strides[axis];
      const Expr excess = (space[axis] - 1) * window.strides[axis] + window.span(axis) + output_padding[axis] - size;
      // What output_shape asks beyond the whole result comes at the end, like output_padding.
      const Expr shared = is_sized ? max(excess, 0) : excess;
      window.before[axis] = (shared + (padding == Padding::same_upper ? 0 : 1)) / 2;
      window.after[axis] = excess - window.before[axis];
    }
    window.after[axis] = window.after[axis] - output_padding[axis];
  }
}

/// Each channel of [batch, channels, time] by its own row of the weights, at the first `length` positions.
Value convolve_channels(const Value& x, const Value& weights, const Expr& length, std::int64_t dilation) {
  if (const auto sizes = constant_extents(weights.shape())) {
    return emit(Conv{{1}, {dilation}, {0}, {length}, sizes->front()}, {x, weights});
  }
  const Value filters = reshape(weights, {x.shape()[1], 1, 1, weights.shape()[2]});
  return squeeze(emit(Correlate{{1}, {dilation}, {length}}, {x, filters}), {2});
}

}  // namespace

Window WindowOptions::over(const Shape& space) const {
  const std::int64_t rank = std::ssize(space);
  const auto is_absurd = [](std::int64_t amount) { return amount < 0 || !std::in_range<std::int32_t>(amount); };
  if ((!pads.empty() && std::ssize(pads) != 2 * rank) || std::ranges::any_of(pads, is_absurd)) {
    bad_argument(fmt::format("pads should be {} numbers, none of them negative or beyond 32 bits", 2 * rank));
  }
  const Index amounts = pads.empty() || padding != Padding::given ? Index(2 * rank, 0) : shape_of(pads);
  const auto or_ones = [&](const Extents& list) { return list.empty() ? Extents(rank, 1) : list; };
  Window window{kernel_shape, or_ones(strides), or_ones(dilations), part(amounts, 0, rank), tail(amounts, rank)};
  window.validate(rank);
  if (keeps_size(padding)) window.pad_to_same(space, padding == Padding::same_upper);
  return window;
}

Window WindowOptions::for_convolution(const Value& x, const Value& weights) const {
  expect_rank(x.tensor_type(), 3);
  expect_rank(weights.tensor_type(), x.rank(), x.rank());
  const auto taps = constant_extents(tail(weights.shape(), 2));
  if (!taps) bad_shape("a convolution needs a kernel of fixed size");
  if (!kernel_shape.empty() && kernel_shape != *taps)
    bad_argument("kernel_shape differs from the shape of the weights");
  return WindowOptions{*taps, strides, dilations, pads, padding}.over(tail(x.shape(), 2));
}

Value convolution(const Value& x, const Value& weights, const Value& bias, const WindowOptions& options,
                  std::int64_t groups) {
  const bool is_fixed = constant_extents(weights.shape()).has_value();
  const Value wide = widened(x);
  const Value sums = is_fixed ? conv(wide, widened(weights), options.for_convolution(x, weights), groups)
                              : LooseWindow(options, x, weights).convolve(wide, widened(weights), groups);
  return cast(x.dtype(), plus_bias(sums, bias, 1));
}

Value transposed_convolution(const Value& x, const Value& weights, const Value& bias, const WindowOptions& options,
                             std::int64_t groups, Extents output_padding, Shape output_shape) {
  const bool is_fixed = constant_extents(weights.shape()).has_value();
  const Value wide = widened(x);
  const auto fitted = [&](auto window) {
    fit_transposed(window, options.padding, tail(x.shape(), 2), std::move(output_padding), std::move(output_shape));
    return window;
  };
  const Value sums = is_fixed
                         ? conv_transpose(wide, widened(weights), fitted(options.for_convolution(x, weights)), groups)
                         : fitted(LooseWindow(options, x, weights)).convolve_transposed(wide, widened(weights), groups);
  return cast(x.dtype(), plus_bias(sums, bias, 1));
}

Value deformable_convolution(const Value& x, const Value& weights, const Value& offsets, const Value& bias,
                             const Value& mask, const WindowOptions& options, std::int64_t groups,
                             std::int64_t offset_groups) {
  const LooseWindow window(options, x, weights);
  if (groups < 1 || offset_groups < 1) bad_argument("group and offset_group must be positive");
  const Value wide_weights = widened(weights);
  const Expr channels = weights.shape()[1] * groups;
  const Value wide = widened(require_shape(x, with(x.shape(), 1, channels), "the input"));
  const DType real = wide.dtype();
  const std::int64_t rank = x.rank() - 2;
  const Shape space = window.positions(tail(x.shape(), 2));
  const Expr& batch = x.shape()[0];
  const Expr taps = product(window.taps);
  const Expr rows = batch * offset_groups;
  const Expr points = taps * product(space);

  const Value given = require_shape(offsets, joined({{batch, taps * offset_groups * rank}, space}), "offset");
  const Value moves = reshape(widened(given), joined({{rows}, window.taps, {rank}, space}));
  Values coordinates;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    const Value tap = along_axis(iota(real, window.taps[axis]), axis, 2 * rank) * double(window.dilations[axis]);
    const Value position = along_axis(iota(real, space[axis]), axis, rank) * double(window.strides[axis]);
    const Value regular = apply(Op::subtract, {tap + position, dimension(real, window.before[axis])});
    coordinates.push_back(reshape(entry(moves, rank + 1, axis) + regular, {rows, points}));
  }
  const Value images = reshape(wide, joined({{rows, channels / offset_groups}, tail(x.shape(), 2)}));
  Value columns = sample_points(images, coordinates, {});
  if (mask) {
    const Value fitted = require_shape(mask, joined({{batch, taps * offset_groups}, space}), "mask");
    columns = columns * reshape(widened(fitted), {rows, 1, points});
  }
  const Expr depth = weights.shape()[1] * taps;
  const Value filters = reshape(wide_weights, {groups, weights.shape()[0] / groups, depth});
  const Value sums = matmul(filters, reshape(columns, {batch, groups, depth, product(space)}));
  const Value result = reshape(sums, joined({{batch, weights.shape()[0]}, space}));
  return cast(x.dtype(), bias ? result + along_axis(widened(bias), 1, x.rank()) : result);
}

std::array<Value, 2> causal_convolution(const Value& x, const Value& weights, const Value& bias, const Value& past,
                                        std::int64_t dilation) {
  expect_rank(x.tensor_type(), 3, 3);
  const LooseWindow window({.dilations = {dilation}}, x, weights);
  const Expr& length = x.shape()[2];
  const Shape state = with(x.shape(), 2, window.span(0) - 1);
  const Value samples = concat({past ? require_shape(past, state, "past_state") : full(x.dtype(), state, 0), x}, 2);
  const Expr& channels = weights.shape()[0];
  require_that(x.shape()[1] == channels && weights.shape()[1] == 1, "the weights must have shape [{}, 1, taps]",
               {x.shape()[1]});
  const Value input = widened(require_shape(samples, with(samples.shape(), 1, channels), "the input"));
  const Value result = convolve_channels(input, widened(weights), length, dilation);
  return {cast(x.dtype(), bias ? result + along_axis(widened(bias), 1, 3) : result),
          slice(samples, 2, length, state[2])};
}

Value col2im(const Value& x, const Shape& space, const WindowOptions& options) {
  expect_rank(x.tensor_type(), 3, 3);
  const Window window = options.over(space);
  const Shape positions = window.positions(space);
  const Expr taps = product(shape_of(window.taps));
  const Shape planes{x.shape()[0], x.shape()[1] / taps};
  const Value fitted = require_shape(x, {planes[0], planes[1] * taps, product(positions)}, "the input");
  const Value columns = reshape(widened(fitted), joined({{product(planes), taps}, positions}));
  const Value sums =
      emit(OverlapAdd{window.taps, window.strides, window.dilations, window.before, space, 1}, {columns});
  return cast(x.dtype(), reshape(sums, joined({planes, space})));
}

}  // namespace isomorph
