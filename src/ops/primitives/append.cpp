#include "ops/primitives/append.h"

#include "ops/broadcast.h"
#include "ops/define.h"
#include "ops/primitives/movement.h"

namespace isomorph {
namespace {

const bool registered = define_ops<Append, Reserve, ReserveFrom, CutCorner>();

}  // namespace

TensorType Append::infer(const TensorType& past, const TensorType& rows, const TensorType& starts) const {
  expect_axes({axis}, past);
  expect_same_dtype(past, rows);
  expect_same_dtype(starts, {DType::i64, {}});
  const Shape outer = part(past.shape, 0, axis);
  if (rows.shape.size() != past.shape.size() || !same(with(rows.shape, axis, 0), with(past.shape, axis, 0)) ||
      !same(elementwise_shape(std::array{outer, starts.shape}), outer)) {
    bad_shape("the operands of append do not fit each other");
  }
  return {past.dtype, in_place ? past.shape : with(past.shape, axis, length)};
}

Expr Append::start_at(const Index& at, const View& past, const View& starts) const {
  const Expr start = cast(DType::index, starts(broadcast_index(part(at, 0, axis), starts.shape())));
  return clamp(start, 0, min(past.shape()[axis], length));
}

Expr Append::new_element(const Index& at, const View& rows, const Expr& start) const {
  const Expr row = at[axis] - start;
  return when(row < rows.shape()[axis], rows(with(at, axis, row)), constant(rows.dtype(), 0));
}

Expr Append::element(const Index& at, const View& past, const View& rows, const View& starts) const {
  const Expr start = start_at(at, past, starts);
  return when(at[axis] < start, past(at), new_element(at, rows, start));
}

TensorType Reserve::infer(const TensorType& past) const {
  expect_axes({axis}, past);
  expect_rank(past, std::ssize(shape), std::ssize(shape));
  return {past.dtype, with(shape, axis, symbol("room"))};
}

TensorType ReserveFrom::infer(const TensorType& past, const TensorType& starts) const {
  expect_same_dtype(starts, {DType::i64, {}});
  return Reserve{axis, shape, length}.infer(past);
}

TensorType CutCorner::infer(const TensorType& whole) const {
  expect_rank(whole, std::ssize(shape), std::ssize(shape));
  return {whole.dtype, shape};
}

bool is_corner_slice(const Call* call) {
  const auto slice = match<Slice>(call);
  return slice && same(slice->starts, Index(slice->shape.size(), 0)) &&
         same(slice->steps, Index(slice->shape.size(), 1));
}

}  // namespace isomorph
