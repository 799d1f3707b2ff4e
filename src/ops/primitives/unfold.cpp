#include "ops/primitives/unfold.h"

#include <algorithm>

#include "ops/define.h"
#include "ops/primitives/reduce.h"

namespace isomorph {
namespace {

const bool registered = define_ops<Unfold, Correlate>();

}  // namespace

TensorType Unfold::infer(const TensorType& x) const {
  for (const auto count : {std::ssize(taps), std::ssize(strides), std::ssize(dilations), std::ssize(positions)}) {
    expect_rank(x, count + 2, count + 2);
  }
  return {x.dtype, joined({part(x.shape, 0, 2), taps, positions})};
}

Expr Unfold::element(const Index& at, const View& x) const {
  Index index = part(at, 0, 2);
  for (std::size_t axis = 0; axis < taps.size(); ++axis) {
    index.push_back(at[2 + taps.size() + axis] * strides[axis] + at[2 + axis] * dilations[axis]);
  }
  return x(index);
}

TensorType Correlate::infer(const TensorType& x, const TensorType& weights) const {
  if (!is_float(x.dtype) && !is_integer(x.dtype)) bad_type("only numbers are correlated");
  expect_same_dtype(x, weights);
  expect_rank(weights, 3);
  Unfold{tail(weights.shape, 3), strides, dilations, positions}.infer(x);
  if (!x.shape[1].same_as(weights.shape[0] * weights.shape[2])) bad_shape("the weights do not fit the channels");
  return {x.dtype, joined({{x.shape[0]}, part(weights.shape, 0, 2), positions})};
}

Expr Correlate::element(const Index& at, const View& x, const View& weights) const {
  const Shape& sizes = weights.shape();
  Index steps;
  for (const Expr& extent : tail(sizes, 2)) steps.push_back(step_through("tap", extent));
  const Index read = joined({{at[0], at[1] * sizes[2] + steps[0]}, tail(steps, 1), tail(at, 3)});
  const Expr element = Unfold{tail(sizes, 3), strides, dilations, positions}.element(read, x);
  const Expr term = element * weights(joined({part(at, 1, 3), steps}));
  // With the last axis's taps innermost, vectors would run along those few and not along the positions.
  std::reverse(steps.begin() + 1, steps.end());
  return fold_all(Combiner::sum, steps, term);
}

}  // namespace isomorph
