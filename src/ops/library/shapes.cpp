#include "ops/library/shapes.h"

#include "expr/analysis.h"
#include "ops/library/parts.h"

namespace isomorph {
namespace {

/// No axis is this long, and sums of a few such numbers do not overflow.
constexpr std::int64_t endless = std::int64_t{1} << 56;

/// Exporters write "to the end" as some large number.
constexpr std::int64_t large = 1'000'000;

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

void expect_squares(const Value& x, std::int64_t side) {
  expect_rank(x.tensor_type(), 4, 4);
  if (side < 1 || side > 1 << 20) bad_argument(fmt::format("the side of a square of pixels cannot be {}", side));
}

}  // namespace

Value reshape_to(const Value& x, const Shape& sizes, bool zero_copies, bool likely_plain) {
  Shape known;
  std::vector<Expr> is_missing;
  Expr missing_count = 0;
  for (const Expr& size : sizes) {
    const std::int64_t axis = std::ssize(known);
    // Where a size is zero, so is any multiple of it.
    const bool may_copy = zero_copies && axis < x.rank() && (size.is(0) || !(x.shape()[axis] % size).is(0));
    const bool is_plain = likely_plain && try_assume(size >= (may_copy ? 1 : 0));
    if (!is_plain) require_that(size >= -1, "a tensor cannot be reshaped to a size of {}", {size});
    is_missing.push_back(is_plain ? boolean(false) : size == -1);
    missing_count = missing_count + select(is_missing.back(), 1, 0);
    known.push_back(is_plain ? size
                             : select(size == -1, 1, may_copy ? select(size == 0, x.shape()[axis], size) : size));
  }
  require_that(missing_count <= 1, fmt::format("the shape {} has more than one -1", shape_holes(sizes.size())), sizes);
  if (missing_count.is(0)) return reshape(x, known);

  const Expr missing = missing_extent(x.shape(), known);
  // A symbolic size that cancels, such as the batch, may be zero. Any other zero leaves the -1 open.
  if (product(known).is(0) || product(x.shape()).is(0) || !provably(missing * product(known) == product(x.shape()))) {
    require_that(missing_count == 0 || product(known) != 0,
                 fmt::format("the -1 in the shape {} cannot be worked out", shape_holes(sizes.size())), sizes);
  }
  Shape shape;
  for (std::size_t axis = 0; axis < known.size(); ++axis)
    shape.push_back(select(is_missing[axis], missing, known[axis]));
  return reshape(x, shape);
}

Value flatten(const Value& x, std::int64_t axis) {
  if (axis != x.rank()) axis = normalize_axis(axis, x.rank());
  return reshape(x, {product(part(x.shape(), 0, axis)), product(tail(x.shape(), axis))});
}

Value expand(const Value& x, const Shape& sizes) {
  for (const Expr& size : sizes) require_that(size >= 0, "a tensor cannot be expanded to a size of {}", {size});
  const Shape shape = broadcast_shape(x.shape(), sizes);
  return same(shape, x.shape()) ? x : emit(BroadcastTo{shape}, {x});
}

Value tile(const Value& x, const Shape& repeats) {
  expect_rank(x.tensor_type(), std::ssize(repeats), std::ssize(repeats));
  Shape once;
  Shape many;
  Shape merged;
  for (std::size_t axis = 0; axis < repeats.size(); ++axis) {
    require_that(repeats[axis] >= 0, "a tensor cannot be repeated {} times", {repeats[axis]});
    once.insert(once.end(), {1, x.shape()[axis]});
    many.insert(many.end(), {repeats[axis], x.shape()[axis]});
    merged.push_back(repeats[axis] * x.shape()[axis]);
  }
  return same(once, many) ? x : reshape(broadcast_to(reshape(x, once), many), merged);
}

Value depth_to_space(const Value& x, std::int64_t side, bool channel_first) {
  expect_squares(x, side);
  const Shape& in = x.shape();
  const Expr channels = in[1] / (side * side);
  const Value pixels = channel_first
                           ? transpose(reshape(x, {in[0], channels, side, side, in[2], in[3]}), {0, 1, 4, 2, 5, 3})
                           : transpose(reshape(x, {in[0], side, side, channels, in[2], in[3]}), {0, 3, 4, 1, 5, 2});
  return reshape(pixels, {in[0], channels, in[2] * side, in[3] * side});
}

Value space_to_depth(const Value& x, std::int64_t side, bool channel_first) {
  expect_squares(x, side);
  const Shape& in = x.shape();
  const Value pixels = reshape(x, {in[0], in[1], in[2] / side, side, in[3] / side, side});
  return reshape(transpose(pixels, channel_first ? Axes{0, 1, 3, 5, 2, 4} : Axes{0, 3, 5, 1, 2, 4}),
                 {in[0], in[1] * (side * side), in[2] / side, in[3] / side});
}

Value strided_slice(const Value& x, const Index& starts, const Index& ends, std::optional<Axes> axes,
                    std::optional<Index> steps) {
  if (!axes) axes = axis_range(0, std::ssize(starts));
  if (!steps) steps = Index(starts.size(), 1);
  expect_count(ends.size(), starts.size(), "ends");
  expect_count(axes->size(), starts.size(), "axes");
  expect_count(steps->size(), starts.size(), "steps");
  Slice op{Index(x.rank(), 0), Index(x.rank(), 1), x.shape()};
  for (std::size_t i = 0; const std::int64_t axis : normalize_axes(*axes, x.rank())) {
    const Expr& extent = x.shape()[axis];
    const Expr step = clamp((*steps)[i], -endless, endless);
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

Values split(const Value& x, const Shape& sizes, std::int64_t axis) {
  axis = normalize_axis(axis, x.rank());
  const Expr& extent = x.shape()[axis];
  Index starts{0};
  for (const Expr& size : sizes) starts.push_back(starts.back() + size);
  require_that(starts.back() == extent,
               fmt::format("an axis of size {{}} cannot be split into {}", shape_holes(sizes.size())),
               joined({{extent}, sizes}));
  Values pieces;
  for (const Expr& size : sizes) pieces.push_back(slice(x, axis, starts[pieces.size()], size));
  return pieces;
}

Value pad_axes(const Value& x, const Index& amounts, std::optional<Axes> axes, PadMode mode, const Value& filler) {
  if (!axes) axes = axis_range(0, x.rank());
  expect_count(amounts.size(), 2 * axes->size(), "pads");
  Index before(x.rank(), 0);
  Index after(x.rank(), 0);
  for (std::size_t i = 0; const std::int64_t axis : normalize_axes(*axes, x.rank())) {
    before[axis] = amounts[i];
    after[axis] = amounts[axes->size() + i++];
  }
  return pad(x, before, after, mode, filler);
}

Value unfold(const Value& x, std::int64_t axis, std::int64_t size, std::int64_t step) {
  if (size < 1 || step < 1) bad_argument("the size and the step of windows must be positive");
  axis = normalize_axis(axis, x.rank());
  const Expr count = max((x.shape()[axis] - size) / step + 1, 0);
  const Value starts = unsqueeze(iota(DType::i64, count), {1}) * static_cast<double>(step);
  return move_axis(take(x, starts + iota(DType::i64, size), axis), axis + 1, -1);
}

Value center_crop_pad(const Value& x, const Shape& sizes, const std::optional<Axes>& axes) {
  const Axes exact = normalize_axes(axes.value_or(axis_range(0, x.rank())), x.rank());
  expect_count(sizes.size(), exact.size(), "sizes");
  Index amounts(2 * sizes.size());
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const Expr growth = sizes[i] - x.shape()[exact[i]];
    amounts[i] = select(growth < 0, -(-growth / 2), growth / 2);
    amounts[sizes.size() + i] = growth - amounts[i];
  }
  return pad_axes(x, amounts, exact, PadMode::constant, {});
}

}  // namespace isomorph
