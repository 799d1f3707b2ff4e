#include "ops/primitives/unfold.h"

#include <algorithm>

#include "ops/define.h"
#include "ops/primitives/reduce.h"
#include "ops/primitives/sliding.h"

namespace isomorph {
namespace {

const bool registered = define_ops<Unfold, Correlate, StackTaps>();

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

TensorType StackTaps::infer(const TensorType& x, const TensorType& filler) const {
  expect_axes({0, 1, axis}, x);
  expect_same_dtype(x, filler);
  expect_rank(filler, 0, 0);
  Window{{taps}, {stride}, {dilation}, {pad}, {pad}}.validate(1);
  if (groups < 1 || !provably(x.shape[1] % groups == 0)) bad_shape("the groups do not divide the channels");
  return {x.dtype, with(with(x.shape, 1, x.shape[1] * taps), axis, extent)};
}

Expr StackTaps::element(const Index& at, const View& x, const View& filler) const {
  const Expr channels = x.shape()[1] / groups;
  const Expr run = taps == 1 ? 0 : at[1] / channels;
  const Expr group = groups == 1 ? 0 : run / taps;
  const Expr position = at[axis] * stride + (run - group * taps) * dilation - pad;
  const bool is_padded = !provably(pad <= 0 && (extent - 1) * stride + (taps - 1) * dilation - pad < x.shape()[axis]);
  const Expr inside = is_padded ? 0 <= position && position < x.shape()[axis] : boolean(true);
  return when(inside, x(with(with(at, 1, at[1] + (group - run) * channels), axis, position)), filler({}));
}

}  // namespace isomorph
