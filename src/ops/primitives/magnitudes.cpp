#include "ops/primitives/magnitudes.h"

#include "ops/axes.h"
#include "ops/define.h"
#include "ops/primitives/conversion.h"

namespace isomorph {
namespace {

const bool registered = define_ops<Magnitudes>();

}  // namespace

TensorType Magnitudes::infer(const TensorType& x, const TensorType& is_wanted) const {
  expect_dtype(x, DType::f32);
  expect_rank(x, 4, 4);
  expect_dtype(is_wanted, DType::boolean);
  expect_rank(is_wanted, 0, 0);
  return {DType::f32, with(x.shape, 2, 1)};
}

Expr Magnitudes::element(const Index& at, const View& x, const View& is_wanted) const {
  const Expr row = counter("row", select(is_wanted({}), x.shape()[2], 0));
  // Magnitudes are in the order of their bits, which are quicker to compare.
  const Expr bits = bitcast(DType::i32, apply(Op::abs, {x(with(at, 2, row))}));
  return bitcast(DType::f32, max(fold(Combiner::max, row, bits), 0));
}

}  // namespace isomorph
