#include "ops/primitives/pick.h"

#include "ops/axes.h"
#include "ops/define.h"
#include "ops/primitives/conversion.h"

namespace isomorph {
namespace {

const bool registered = define_ops<Pick>();

}  // namespace

TensorType Pick::infer(const TensorType& x, const TensorType& positions) const {
  expect_axes({axis}, x);
  expect_dtype(positions, DType::i32);
  expect_rank(positions, 1, 1);
  return {x.dtype, with(x.shape, axis, positions.shape[0])};
}

Expr Pick::element(const Index& at, const View& x, const View& positions) const {
  const Expr last = cast(DType::i32, min(x.shape()[axis] - 1, std::numeric_limits<std::int32_t>::max()));
  return x(with(at, axis, cast(DType::index, clamp(positions({at[axis]}), 0, last))));
}

}  // namespace isomorph
