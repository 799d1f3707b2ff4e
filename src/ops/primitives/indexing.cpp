#include "ops/primitives/indexing.h"

#include <fmt/core.h>

#include "ops/define.h"
#include "ops/primitives/check.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/reduce.h"

namespace isomorph {

namespace {

const bool registered = define_ops<Iota, Take, TakeAlong, TakePoints, Pad, Interpolate>();

void expect_indices(const TensorType& indices) {
  if (!is_integer(indices.dtype)) bad_type(fmt::format("the indices {} should be integers", to_string(indices)));
}

/// The element that a padded position repeats. `near` promises that it is less than one extent outside.
Expr source_of(PadMode mode, const Expr& position, const Expr& extent, bool near) {
  const Expr last = extent - 1;
  if (mode == PadMode::edge) return clamp(position, 0, last);
  if (mode == PadMode::wrap) return position % extent;
  const Expr period = max(2 * last, 1);
  const Expr phase = near ? max(position, -position) : position % period;
  return min(phase, period - phase);
}

}  // namespace

TensorType Iota::infer() const {
  if (!is_integer(dtype) && !is_float(dtype)) bad_type("iota makes numbers");
  return {dtype, {extent}};
}

Expr Iota::element(const Index& at) const { return cast(dtype, at[0]); }

TensorType Take::infer(const TensorType& x, const TensorType& indices) const {
  expect_axes({axis}, x);
  expect_indices(indices);
  return {x.dtype, joined({part(x.shape, 0, axis), indices.shape, tail(x.shape, axis + 1)})};
}

Expr Take::element(const Index& at, const View& x, const View& indices) const {
  const std::int64_t after = axis + std::ssize(indices.shape());
  return at_position(indices(part(at, axis, after)), x.shape()[axis],
                     [&](const Expr& position) { return x(joined({part(at, 0, axis), {position}, tail(at, after)})); });
}

TensorType TakeAlong::infer(const TensorType& x, const TensorType& indices) const {
  expect_axes({axis}, x);
  expect_indices(indices);
  expect_rank(indices, std::ssize(x.shape), std::ssize(x.shape));
  return {x.dtype, indices.shape};
}

Expr TakeAlong::element(const Index& at, const View& x, const View& indices) const {
  return at_position(indices(at), x.shape()[axis], [&](const Expr& position) { return x(with(at, axis, position)); });
}

TensorType TakePoints::infer(const TensorType& x, const TensorType& indices) const {
  expect_indices(indices);
  expect_axes({batch_axes}, indices);
  const auto depth = indices.shape.back().as_integer();
  if (!depth) bad_shape(fmt::format("the last size of the indices {} should be fixed", to_string(indices)));
  expect_rank(x, batch_axes + *depth);
  return {x.dtype, joined({part(indices.shape, 0, std::ssize(indices.shape) - 1), tail(x.shape, batch_axes + *depth)})};
}

Expr TakePoints::element(const Index& at, const View& x, const View& indices) const {
  const std::int64_t point_axes = std::ssize(indices.shape()) - 1;
  const std::function<Expr(const Index&)> follow = [&](const Index& known) {
    const std::int64_t coordinate = std::ssize(known) - batch_axes;
    if (indices.shape().back().is(coordinate)) return x(joined({known, tail(at, point_axes)}));
    return at_position(indices(joined({part(at, 0, point_axes), {coordinate}})), x.shape()[known.size()],
                       [&](const Expr& position) { return follow(joined({known, {position}})); });
  };
  return follow(part(at, 0, batch_axes));
}

std::span<const std::string_view> names_of(PadMode /*mode*/) {
  static constexpr std::array<std::string_view, 4> names{"constant", "edge", "reflect", "wrap"};
  return names;
}

TensorType Pad::infer(const TensorType& x, const TensorType& filler) const {
  for (const auto* list : {&before, &shape}) expect_rank(x, std::ssize(*list), std::ssize(*list));
  expect_rank(filler, 0, 0);
  expect_same_dtype(x, filler);
  return {x.dtype, shape};
}

Expr Pad::element(const Index& at, const View& x, const View& filler) const {
  Index index;
  Expr inside = boolean(true);
  for (std::size_t axis = 0; axis < at.size(); ++axis) {
    const Expr& extent = x.shape()[axis];
    const Expr after = shape[axis] - extent - before[axis];
    const bool pads_before = !provably(before[axis] <= 0);
    const bool pads_after = !provably(after <= 0);
    Expr position = at[axis] - before[axis];
    const Expr is_within =
        (pads_before ? 0 <= position : boolean(true)) && (pads_after ? position < extent : boolean(true));
    if (mode == PadMode::constant) {
      inside = inside && is_within;
    } else {
      // The choice shows a kernel where the borders are.
      const bool is_near = provably(before[axis] < extent && after < extent);
      position = select(is_within, position, source_of(mode, position, extent, is_near));
    }
    index.push_back(position);
  }
  const Expr element = x(index);
  return when(inside, element, filler({}));
}

TensorType Interpolate::infer(const TensorType& x, const TensorType& first, const TensorType& weights) const {
  expect_axes({axis}, x);
  expect_indices(first);
  expect_same_dtype(x, weights);
  expect_rank(weights, 2, 2);
  if (!same(first.shape, part(weights.shape, 0, 1))) bad_shape("interpolate needs weights for each first position");
  return {x.dtype, with(x.shape, axis, first.shape[0])};
}

Expr Interpolate::element(const Index& at, const View& x, const View& first, const View& weights) const {
  const auto term = [&](const Expr& tap) {
    const Expr position = clamp(cast(DType::index, first({at[axis]})) + tap, 0, x.shape()[axis] - 1);
    const Expr element = x(with(at, axis, position));
    return element * weights({at[axis], tap});
  };
  const Expr& count = weights.shape()[1];
  if (is_unrolled(count)) return combine_all(Combiner::sum, count, term);
  // Taps are few, even if only a run counts them. Taking them in pairs keeps vectors from running along them.
  const std::int64_t together = !count.as_integer() && (count % 2).is(0) ? 2 : 1;
  const Index steps{step_through("tap", count / together), step_through("half", together)};
  return fold_all(Combiner::sum, steps, term(steps[0] * together + steps[1]));
}

Value iota(DType dtype, const Expr& extent) { return emit(Iota{dtype, extent}, {}); }

Value take(const Value& x, const Value& indices, std::int64_t axis) {
  axis = normalize_axis(axis, x.rank());
  expect_indices(indices.tensor_type());
  const auto known = product(indices.shape()).is(1) ? known_integers(indices) : std::nullopt;
  if (!known) return emit(Take{axis}, {x, indices});

  // One known index picks a view.
  const Expr& index = known->front();
  const Expr& extent = x.shape()[axis];
  require_that(-extent <= index && index < extent, "index {} is out of range for an axis of size {}", {index, extent});
  const Slice picked{with(Index(x.rank(), 0), axis, from_either_end(index, extent)), Index(x.rank(), 1),
                     with(x.shape(), axis, 1)};
  return reshape(emit(picked, {x}), Take{axis}.infer(x.tensor_type(), indices.tensor_type()).shape);
}

Value take_along(const Value& x, const Value& indices, std::int64_t axis) {
  axis = normalize_axis(axis, x.rank());
  expect_rank(indices.tensor_type(), x.rank(), x.rank());
  for (std::int64_t other = 0; other < x.rank(); ++other) {
    if (other == axis) continue;
    require_that(indices.shape()[other] <= x.shape()[other], "the indices have size {} where the data has only {}",
                 {indices.shape()[other], x.shape()[other]});
  }
  return emit(TakeAlong{axis}, {x, indices});
}

Value pad(const Value& x, const Index& before, const Index& after, PadMode mode, const Value& filler) {
  for (const auto* list : {&before, &after}) expect_rank(x.tensor_type(), std::ssize(*list), std::ssize(*list));
  Value kept = x;
  Pad op{mode, before, {}};
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    const Expr& extent = x.shape()[axis];
    op.shape.push_back(before[axis] + extent + after[axis]);
    require_that(0 <= op.shape.back(), "pads of {} and {} cut more than an axis of size {} has",
                 {before[axis], after[axis], extent});
    if (mode == PadMode::constant) continue;
    // What is cut is not repeated.
    const Expr cut = max(-before[axis], 0);
    kept = slice(kept, axis, cut, extent - cut - max(-after[axis], 0));
    op.before[axis] = max(before[axis], 0);
    require_that(0 < kept.shape()[axis] || op.shape.back() == kept.shape()[axis],
                 "an empty axis can be padded only with a constant");
  }
  if (same(op.shape, kept.shape()) && same(op.before, Index(x.rank(), 0))) return kept;
  return emit(op, {kept, filler ? reshape(filler, {}) : Value(Tensor::zeros(x.dtype(), {}))});
}

Value with_extent(const Value& x, std::int64_t axis, const Expr& extent, const Value& filler) {
  const Index none(x.rank(), 0);
  return pad(x, none, with(none, axis, extent - x.shape()[axis]), PadMode::constant, filler);
}

}  // namespace isomorph
