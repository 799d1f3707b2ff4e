#include "ops/primitives/window.h"

#include <fmt/core.h>

#include <algorithm>

#include "ops/define.h"
#include "ops/positions.h"
#include "ops/primitives/check.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/sliding.h"

namespace isomorph {

namespace {

/// A window without such an element gives the size of an image.
struct FindInWindows {
  static constexpr std::string_view name = "find_in_windows";
  static constexpr std::array fields{"taps", "strides", "dilations", "pads"};
  static constexpr Access access = Access::window;
  std::vector<std::int64_t> taps;
  std::vector<std::int64_t> strides;
  std::vector<std::int64_t> dilations;
  Index pads;

  TensorType infer(const TensorType& x, const TensorType& wanted) const {
    expect_rank(wanted, 2);
    expect_same_dtype(x, wanted);
    if (!same(Pool{Combiner::max, taps, strides, dilations, pads, tail(wanted.shape, 2)}.infer(x).shape, wanted.shape))
      bad_shape("each window needs one element to look for");
    return {DType::i64, wanted.shape};
  }

  Expr element(const Index& at, const View& x, const View& wanted) const {
    const Shape space = tail(x.shape(), 2);
    const WindowReads reads({taps, strides, dilations, pads}, tail(at, 2), tail(wanted.shape(), 2), space);
    const Expr element = x(joined({part(at, 0, 2), reads.positions}));
    const Expr none = cast(DType::i64, product(space));
    const Expr is_found = element == wanted(at) || element != element;  // NOLINT(misc-redundant-expression)
    const Expr place = select(is_found, cast(DType::i64, dense_offset(space, reads.positions)), none);
    return fold_all(Combiner::min, reads.taps, when(reads.inside, place, none));
  }
};

const bool registered = define_ops<Pool, FindInWindows>();

}  // namespace

std::pair<Expr, Expr> same_padding(const Expr& extent, const Expr& span, std::int64_t stride, bool odd_cell_after) {
  const Expr total = max((ceil_div(extent, stride) - 1) * stride + span - extent, 0);
  const Expr before = odd_cell_after ? total / 2 : total - total / 2;
  return {before, total - before};
}

Expr count_windows(const Expr& padded, const Expr& span, std::int64_t stride, Overhang overhang) {
  const Expr room = padded - span;
  require_that(room >= (overhang == Overhang::never ? 0 : std::min<std::int64_t>(1 - stride, -1)),
               "a window of size {} does not fit in an axis of size {}, padding included", {span, padded});
  if (overhang == Overhang::if_last) return ceil_div(room, stride) + 1;
  return (overhang == Overhang::if_first && stride > 1 ? max(room, 0) : room) / stride + 1;
}

void Window::validate(std::size_t rank) const {
  for (const std::size_t count : {taps.size(), strides.size(), dilations.size(), before.size(), after.size()}) {
    if (count != rank) bad_shape(fmt::format("the kernel, strides, dilations and pads must each cover {} axes", rank));
  }
  constexpr std::int64_t largest = std::numeric_limits<std::int32_t>::max();
  for (const auto* list : {&taps, &strides, &dilations}) {
    if (std::ranges::any_of(*list, [](std::int64_t size) { return size < 1 || size > largest; })) {
      bad_shape("kernel sizes, strides and dilations must be positive and fit in 32 bits");
    }
  }
}

void Window::pad_to_same(std::span<const Expr> space, bool odd_cell_after) {
  for (std::size_t axis = 0; axis < space.size(); ++axis) {
    std::tie(before[axis], after[axis]) = same_padding(space[axis], span(axis), strides[axis], odd_cell_after);
  }
}

Shape Window::positions(std::span<const Expr> space, Overhang overhang) const {
  validate(space.size());
  Shape counts;
  for (std::size_t axis = 0; axis < space.size(); ++axis) {
    const Expr count = count_windows(before[axis] + space[axis] + after[axis], span(axis), strides[axis], overhang);
    const Expr last_counts = (count - 1) * strides[axis] < before[axis] + space[axis];
    counts.push_back(overhang == Overhang::if_last ? select(last_counts, count, count - 1) : count);
  }
  return counts;
}

WindowReads::WindowReads(const Window& window, std::span<const Expr> at, std::span<const Expr> space,
                         std::span<const Expr> extents)
    : inside(boolean(true)) {
  for (std::size_t axis = 0; axis < at.size(); ++axis) {
    const Expr& before = window.before[axis];
    taps.push_back(step_through("tap", window.taps[axis]));
    positions.push_back(at[axis] * window.strides[axis] + taps.back() * window.dilations[axis] - before);
    const Expr reach = (space[axis] - 1) * window.strides[axis] + window.span(axis) - before;
    const Expr after_start = provably(before <= 0) ? boolean(true) : 0 <= positions.back();
    const Expr before_end = provably(reach <= extents[axis]) ? boolean(true) : positions.back() < extents[axis];
    inside_along.push_back(after_start && before_end);
    inside = inside && after_start && before_end;
  }
}

TensorType Pool::infer(const TensorType& x) const {
  expect_rank(x, std::ssize(space) + 2, std::ssize(space) + 2);
  Window{taps, strides, dilations, pads, pads}.validate(space.size());
  return {Reduce{combiner, {}}.infer(x).dtype, joined({part(x.shape, 0, 2), space})};
}

Expr Pool::element(const Index& at, const View& x) const {
  const WindowReads reads({taps, strides, dilations, pads}, tail(at, 2), space, tail(x.shape(), 2));
  const DType wide = accumulator_of(x.dtype());
  // The last axis's taps are outermost, so that neighbouring windows along a row share what the other axes give.
  Expr total = cast(wide, x(joined({part(at, 0, 2), reads.positions})));
  for (std::size_t axis = 0; axis < space.size(); ++axis) {
    total = fold_all(combiner, {reads.taps[axis]}, when(reads.inside_along[axis], total, identity(combiner, wide)));
  }
  return cast(x.dtype(), total);
}

Value pool(Combiner combiner, const Value& x, const Window& window, const Shape& space) {
  return emit(Pool{combiner, window.taps, window.strides, window.dilations, window.before, space}, {x});
}

Value find_in_windows(const Value& x, const Value& maxima, const Window& window) {
  return emit(FindInWindows{window.taps, window.strides, window.dilations, window.before}, {x, maxima});
}

}  // namespace isomorph
