#include "ops/library/loose_window.h"

#include "ops/control.h"
#include "ops/either.h"
#include "ops/library/parts.h"
#include "ops/primitives/accumulate.h"
#include "ops/primitives/sliding.h"
#include "ops/primitives/unfold.h"

namespace isomorph {

namespace {

Shape space_of(const Value& x, std::int64_t rank) {
  expect_rank(x.tensor_type(), 3);
  expect_rank(x.tensor_type(), rank, rank);
  return tail(x.shape(), 2);
}

Expr share_of(const Expr& channels, std::int64_t groups) {
  if (groups < 1) bad_argument("group should be at least 1");
  require_that(channels % groups == 0, "{} channels cannot be split into {} groups", {channels, groups});
  return channels / groups;
}

Expr as_symbol(const Expr& count) {
  Expr named = symbol("positions", {.low = 1});
  Builder::current().bind(dimension(DType::i64, count).term(), IndexType{named}, {named}, true);
  return named;
}

}  // namespace

LooseWindow::LooseWindow(const WindowOptions& options, const Value& x, const Value& weights)
    : LooseWindow(options, space_of(weights, x.rank()), space_of(x, x.rank())) {}

LooseWindow::LooseWindow(const WindowOptions& options, Shape sizes, const Shape& space) : taps(std::move(sizes)) {
  expect_count(taps.size(), space.size(), "sizes of the kernel");
  if (!options.kernel_shape.empty()) expect_count(options.kernel_shape.size(), taps.size(), "sizes in kernel_shape");
  for (std::size_t axis = 0; axis < options.kernel_shape.size(); ++axis) {
    require_that(taps[axis] == options.kernel_shape[axis], "kernel_shape differs from the shape of the weights");
    taps[axis] = options.kernel_shape[axis];
  }
  const Window single =
      WindowOptions{Extents(taps.size(), 1), options.strides, options.dilations, options.pads, options.padding}.over(
          space);
  strides = single.strides;
  dilations = single.dilations;
  before = single.before;
  after = single.after;
  for (std::size_t axis = 0; axis < taps.size(); ++axis) {
    require_that(0 < taps[axis] && taps[axis] <= std::numeric_limits<std::int32_t>::max(),
                 "a kernel cannot have a size of {}", {taps[axis]});
    if (options.padding == Padding::same_upper || options.padding == Padding::same_lower) {
      std::tie(before[axis], after[axis]) =
          same_padding(space[axis], span(axis), strides[axis], options.padding == Padding::same_upper);
    }
  }
}

Shape LooseWindow::padded(const Shape& space) const {
  Shape extents;
  for (std::size_t axis = 0; axis < space.size(); ++axis) extents.push_back(before[axis] + space[axis] + after[axis]);
  return extents;
}

Shape LooseWindow::positions(const Shape& space) const {
  Shape counts = padded(space);
  for (std::size_t axis = 0; axis < counts.size(); ++axis) {
    counts[axis] = count_windows(counts[axis], span(axis), strides[axis]);
  }
  return counts;
}

Value LooseWindow::places(const Shape& space) const {
  const std::int64_t rank = std::ssize(space);
  const Shape counts = positions(space);
  const Shape extents = padded(space);
  Value place = scalar(DType::i64, 0);
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    const Value tap = along_axis(iota(DType::i64, taps[axis]), axis, 2 * rank) * double(dilations[axis]);
    const Value start = along_axis(iota(DType::i64, counts[axis]), axis, rank) * double(strides[axis]);
    place = place * dimension(DType::i64, extents[axis]) + tap + start;
  }
  return reshape(place, {product(taps) * product(counts)});
}

Value LooseWindow::convolve(const Value& x, const Value& weights, std::int64_t groups) const {
  const Shape& sizes = weights.shape();
  const Expr outputs = share_of(sizes[0], groups);
  const Shape space = tail(x.shape(), 2);
  Shape counts = positions(space);
  // Kernels are planned with every symbol at one typical size, at which an image less its taps would be nothing.
  for (std::size_t axis = 0; axis < counts.size(); ++axis) {
    if (!taps[axis].as_integer()) counts[axis] = as_symbol(counts[axis]);
  }
  const Shape planes{x.shape()[0], sizes[1] * groups};
  const Value input = require_shape(x, joined({planes, space}), "the input");
  const Value images = pad(input, joined({{0, 0}, before}), joined({{0, 0}, after}));
  const Value filters = reshape(weights, joined({{groups, outputs, sizes[1]}, taps}));
  const TensorType result{x.dtype(), joined({{planes[0], sizes[0]}, counts})};
  const auto directly = [&] {
    const Value sums = emit(Correlate{strides, dilations, counts}, {images, filters});
    return reshape(sums, result.shape);
  };
  const auto by_product = [&] {
    const Expr depth = sizes[1] * product(taps);
    const Value windows = emit(Unfold{taps, strides, dilations, counts}, {images});
    // A checked binding ends the region, whose results are row-major: in another order, the product would divide.
    const Value columns = reshape(narrow(windows, windows.type()), {planes[0], groups, depth, product(counts)});
    return reshape(matmul(reshape(filters, {groups, outputs, depth}), columns), result.shape);
  };
  // Writing out the windows pays only if several filters read them.
  constexpr int few_filters = 4;
  return either(outputs <= few_filters, result, directly, by_product);
}

Value LooseWindow::convolve_transposed(const Value& x, const Value& weights, std::int64_t groups) const {
  const Shape& sizes = weights.shape();
  const Expr channels = share_of(sizes[0], groups);
  const Expr pixels = product(tail(x.shape(), 2));
  const Expr rows = sizes[1] * product(taps);
  const Value input = require_shape(x, with(x.shape(), 1, sizes[0]), "the input");
  const Value filters = transpose(reshape(weights, {groups, channels, rows}), {0, 2, 1});
  const Value columns = matmul(filters, reshape(input, {x.shape()[0], groups, channels, pixels}));
  Shape space;
  for (std::size_t axis = 0; axis < taps.size(); ++axis) {
    const Expr whole = (x.shape()[axis + 2] - 1) * strides[axis] + span(axis);
    space.push_back(whole - before[axis] - after[axis]);
    require_that(space.back() >= 0, "the pads cut more than the {} elements of the result", {whole});
  }
  return add_up(reshape(columns, {x.shape()[0], groups * rows, pixels}), space);
}

Value LooseWindow::add_up(const Value& columns, const Shape& space) const {
  expect_rank(columns.tensor_type(), 3, 3);
  const Shape planes{columns.shape()[0], columns.shape()[1] / product(taps)};
  const Value fitted =
      require_shape(columns, {planes[0], planes[1] * product(taps), product(positions(space))}, "the input");
  const Value rows = places(space);
  const Value updates = transpose(reshape(widened(fitted), {product(planes), rows.shape()[0]}), {1, 0});
  const Value zeros = full(updates.dtype(), {product(padded(space)), product(planes)}, 0);
  const Value sums = transpose(update_rows(zeros, rows, updates, Combiner::sum), {1, 0});
  Index cut_before{0, 0};
  Index cut_after{0, 0};
  for (std::size_t axis = 0; axis < space.size(); ++axis) {
    cut_before.push_back(-before[axis]);
    cut_after.push_back(-after[axis]);
  }
  return cast(columns.dtype(), pad(reshape(sums, joined({planes, padded(space)})), cut_before, cut_after));
}

}  // namespace isomorph
