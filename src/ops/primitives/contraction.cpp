#include "ops/primitives/contraction.h"

#include <fmt/core.h>

#include "ops/broadcast.h"
#include "ops/define.h"
#include "ops/primitives/check.h"
#include "ops/primitives/conversion.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/window.h"

namespace isomorph {

namespace {

const bool registered = define_ops<MatMul, Conv, OverlapAdd>();

void expect_factors(const TensorType& a, const TensorType& b) {
  expect_same_dtype(a, b);
  if (!is_float(a.dtype) && !is_integer(a.dtype)) bad_type(fmt::format("{} should hold numbers", to_string(a)));
}

DType sum_of(DType factor, std::size_t operands) {
  if (operands == 3) return DType::i32;
  return factor == DType::bf16 ? DType::f32 : factor;
}

DType infer_sum(std::string_view op, std::span<const TensorType> operands) {
  if (operands.size() == 3) {
    expect_dtype(operands[0], DType::u8);
    expect_dtype(operands[1], DType::i8);
    expect_dtype(operands[2], DType::u8);
    expect_rank(operands[2], 0, 0);
  } else {
    detail::expect_operands(op, operands.size(), 2);
    expect_factors(operands[0], operands[1]);
  }
  return sum_of(operands[0].dtype, operands.size());
}

/// `a` counts only where it is `inside`.
Expr sum_of_products(Views operands, const Index& counters, const Expr& a, const Expr& b,
                     const Expr& inside = boolean(true)) {
  const DType result = sum_of(a.dtype(), operands.size());
  const DType wide = accumulator_of(result);
  const Expr factor = operands.size() == 3 ? cast(wide, a) - cast(wide, operands[2]({})) : cast(wide, a);
  return cast(result, fold_all(Combiner::sum, counters, when(inside, factor, constant(wide, 0)) * cast(wide, b)));
}

Shape batch_of(const Shape& shape) { return part(shape, 0, std::ssize(shape) - 2); }

void expect_groups(const Expr& count, std::int64_t groups) {
  if (groups < 1 || !provably(count % groups == 0)) {
    bad_shape(fmt::format("{} channels cannot be split into {} groups", to_string(count), groups));
  }
}

/// Along one axis of an OverlapAdd, the taps that can land on a position of the result.
struct Landing {
  Expr step;
  Expr tap;
  Expr source;
  Expr lands;

  Landing(const OverlapAdd& op, std::size_t axis, const Expr& at, const Expr& extent) : lands(boolean(true)) {
    const std::int64_t taps = op.taps[axis];
    const std::int64_t stride = op.strides[axis];
    const Expr padded = at + op.pads[axis];
    std::int64_t farthest = (taps - 1) * op.dilations[axis];
    if (op.dilations[axis] == 1) {
      farthest = (taps - 1) / stride * stride;
      step = step_through("tap", farthest / stride + 1);
      tap = padded % stride + step * stride;
      source = padded / stride - step;
      if (taps % stride != 0) lands = tap < taps;
    } else {
      tap = step = step_through("tap", taps);
      const Expr offset = padded - tap * op.dilations[axis];
      source = offset / stride;
      lands = offset % stride == 0;
    }
    if (!provably(op.pads[axis] >= farthest)) lands = lands && 0 <= source;
    if (!provably(op.space[axis] + op.pads[axis] <= extent * stride)) lands = lands && source < extent;
  }
};

}  // namespace

TensorType MatMul::infer(std::span<const TensorType> operands) const {
  const DType dtype = infer_sum(name, operands);
  const TensorType& a = operands[0];
  const TensorType& b = operands[1];
  expect_rank(a, 2);
  expect_rank(b, 2);
  const Expr& columns = a.shape.back();
  const Expr& rows = b.shape.end()[-2];
  if (!columns.same_as(rows)) {
    bad_shape(fmt::format("{} has {} columns, but {} has {} rows", to_string(a), to_string(columns), to_string(b),
                          to_string(rows)));
  }
  const Shape batch = elementwise_shape(std::array{batch_of(a.shape), batch_of(b.shape)});
  return {dtype, joined({batch, {a.shape.end()[-2], b.shape.back()}})};
}

Expr MatMul::element(const Index& at, Views operands) const {
  const View& a = operands[0];
  const View& b = operands[1];
  const Expr k = step_through("k", a.shape().back());
  const Index batch = batch_of(at);
  const Expr left = a(joined({broadcast_index(batch, batch_of(a.shape())), {at.end()[-2], k}}));
  return sum_of_products(operands, {k}, left, b(joined({broadcast_index(batch, batch_of(b.shape())), {k, at.back()}})));
}

TensorType Conv::infer(std::span<const TensorType> operands) const {
  const DType dtype = infer_sum(name, operands);
  const TensorType& x = operands[0];
  const TensorType& weights = operands[1];
  for (const auto* operand : {&x, &weights}) expect_rank(*operand, std::ssize(space) + 2, std::ssize(space) + 2);
  const auto taps = constant_extents(tail(weights.shape, 2));
  if (!taps) bad_shape(fmt::format("the weights {} should have a kernel of fixed size", to_string(weights)));
  Window{*taps, strides, dilations, pads, pads}.validate(space.size());
  expect_groups(weights.shape[0], groups);
  if (!x.shape[1].same_as(weights.shape[1] * groups)) {
    bad_shape(fmt::format("the weights {}, in {} groups, do not fit the channels of {}", to_string(weights), groups,
                          to_string(x)));
  }
  return {dtype, joined({{x.shape[0], weights.shape[0]}, space})};
}

Expr Conv::element(const Index& at, Views operands) const {
  const View& x = operands[0];
  const View& weights = operands[1];
  const Shape& sizes = weights.shape();
  const Expr channel = step_through("channel", sizes[1]);
  const Expr group = groups == 1 ? 0 : at[1] / (sizes[0] / groups);
  const WindowReads reads({*constant_extents(tail(sizes, 2)), strides, dilations, pads}, tail(at, 2), space,
                          tail(x.shape(), 2));
  const Expr element = x(joined({{at[0], group * sizes[1] + channel}, reads.positions}));
  return sum_of_products(operands, joined({{channel}, reads.taps}), element,
                         weights(joined({{at[1], channel}, reads.taps})), reads.inside);
}

TensorType OverlapAdd::infer(const TensorType& columns) const {
  expect_factors(columns, columns);
  expect_rank(columns, std::ssize(space) + 2, std::ssize(space) + 2);
  Window{taps, strides, dilations, pads, pads}.validate(space.size());
  const Expr tap_count = product(shape_of(taps));
  expect_groups(columns.shape[1], *(tap_count * groups).as_integer());
  return {columns.dtype, joined({{columns.shape[0], columns.shape[1] / tap_count}, space})};
}

Expr OverlapAdd::element(const Index& at, const View& columns) const {
  const Expr per_group = columns.shape()[1] / (product(shape_of(taps)) * groups);
  Expr run = groups == 1 ? 0 : at[1] / per_group;
  Expr lands = boolean(true);
  Index steps;
  Index index{at[0], 0};
  for (std::size_t axis = 0; axis < space.size(); ++axis) {
    const Landing landing(*this, axis, at[axis + 2], columns.shape()[axis + 2]);
    run = run * taps[axis] + landing.tap;
    lands = lands && landing.lands;
    steps.push_back(landing.step);
    index.push_back(landing.source);
  }
  index[1] = run * per_group + (groups == 1 ? at[1] : at[1] % per_group);
  const DType wide = accumulator_of(columns.dtype());
  return cast(columns.dtype(),
              fold_all(Combiner::sum, steps, when(lands, cast(wide, columns(index)), constant(wide, 0))));
}

Value matmul(const Value& a, const Value& b, const Value& zero_point) {
  expect_rank(a.tensor_type(), 1);
  expect_rank(b.tensor_type(), 1);
  if (a.rank() == 1) return squeeze(matmul(unsqueeze(a, {0}), b, zero_point), {b.rank() == 1 ? -1 : -2});
  if (b.rank() == 1) return squeeze(matmul(a, unsqueeze(b, {1}), zero_point), {-1});
  if (!zero_point) expect_factors(a.tensor_type(), b.tensor_type());

  const Expr& columns = a.shape().back();
  const Expr& rows = b.shape().end()[-2];
  require_that(columns == rows, "the left operand has {} columns, but the right one has {} rows", {columns, rows});
  const Expr& depth = rows.as_integer() ? rows : columns;
  const Value left = widened(require_shape(a, with(a.shape(), a.rank() - 1, depth), "the left operand"));
  const Value right = widened(require_shape(b, with(b.shape(), b.rank() - 2, depth), "the right operand"));
  const std::vector<Value> factors = broadcast({left, right}, 2);
  return zero_point ? emit(MatMul{}, {factors[0], factors[1], zero_point}) : cast(a.dtype(), emit(MatMul{}, factors));
}

Value conv(const Value& x, const Value& weights, const Window& window, std::int64_t groups) {
  expect_factors(x.tensor_type(), weights.tensor_type());
  expect_rank(x.tensor_type(), 3);
  expect_rank(weights.tensor_type(), x.rank(), x.rank());
  expect_groups(weights.shape()[0], groups);
  const Value input = widened(require_shape(x, with(x.shape(), 1, weights.shape()[1] * groups), "the input"));
  const Conv op{window.strides, window.dilations, window.before, window.positions(tail(x.shape(), 2)), groups};
  return cast(x.dtype(), emit(op, {input, widened(weights)}));
}

Value conv_transpose(const Value& x, const Value& weights, const Window& window, std::int64_t groups) {
  expect_factors(x.tensor_type(), weights.tensor_type());
  expect_rank(x.tensor_type(), 3);
  expect_rank(weights.tensor_type(), x.rank(), x.rank());
  const std::size_t rank = x.rank() - 2;
  window.validate(rank);
  const Shape& sizes = weights.shape();
  expect_groups(sizes[0], groups);

  const Expr tap_count = product(shape_of(window.taps));
  const Value input = widened(require_shape(x, with(x.shape(), 1, sizes[0]), "the input"));
  OverlapAdd op{window.taps, window.strides, window.dilations, window.before, {}, groups};
  Value columns;
  if (groups > 1 && sizes[0].is(groups) && sizes[1].is(1)) {
    // With no sum over channels, the products need not be stored.
    const Value by_tap = transpose(reshape(widened(weights), {groups, tap_count}), {1, 0});
    const Value products = unsqueeze(input, {1}) * reshape(by_tap, joined({by_tap.shape(), Shape(rank, 1)}));
    columns = reshape(products, with(x.shape(), 1, tap_count * groups));
    op.groups = 1;
  } else {
    const Value by_tap = transpose(reshape(weights, {groups, sizes[0] / groups, sizes[1], tap_count}), {0, 3, 2, 1});
    const Shape pointwise = joined({{groups * tap_count * sizes[1], sizes[0] / groups}, Shape(rank, 1)});
    const std::vector<std::int64_t> ones(rank, 1);
    columns =
        conv(input, widened(reshape(by_tap, pointwise)), {ones, ones, ones, Index(rank, 0), Index(rank, 0)}, groups);
  }
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const Expr whole = (x.shape()[axis + 2] - 1) * window.strides[axis] + window.span(axis);
    op.space.push_back(whole - window.before[axis] - window.after[axis]);
    require_that(op.space.back() >= 0, "the pads cut more than the {} elements of the result", {whole});
  }
  return cast(x.dtype(), emit(op, {columns}));
}

}  // namespace isomorph
