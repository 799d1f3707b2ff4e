#include <algorithm>
#include <cmath>

#include "language/blocks.h"
#include "ops/primitives/contraction.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/unfold.h"
#include "optimise/passes.h"
#include "optimise/rewriter.h"

namespace isomorph {
namespace {

/// A call of Conv, which is changed one axis of space at a time.
struct Convolution {
  Conv op;
  Value x;
  Value weights;
  Value zero_point;

  std::int64_t rank() const { return std::ssize(op.space); }
  std::int64_t taps(std::int64_t axis) const { return weights.shape()[axis + 2].payload(); }
  Value filler() const { return zero_point ? zero_point : scalar(x.dtype(), 0); }
  Expr reach(std::int64_t axis) const {
    return (op.space[axis] - 1) * op.strides[axis] + (taps(axis) - 1) * op.dilations[axis] + 1;
  }
  Value emitted() const { return zero_point ? emit(op, {x, weights, zero_point}) : emit(op, {x, weights}); }
};

bool is_known_to_be_finite(const Value& weights) {
  const Tensor* known = weights.constant();
  if (known == nullptr || known->dtype() != DType::f32) return known != nullptr && is_integer(known->dtype());
  return std::ranges::all_of(known->elements<float>(), [](float weight) { return std::isfinite(weight); });
}

bool drop_dead_taps(Convolution& conv, std::int64_t axis) {
  const std::int64_t dilation = conv.op.dilations[axis];
  const Expr& pad = conv.op.pads[axis];
  const Expr first = max(ceil_div(pad - (conv.op.space[axis] - 1) * conv.op.strides[axis], dilation), 0);
  const Expr count = min(ceil_div(conv.x.shape()[axis + 2] + pad, dilation), conv.taps(axis)) - first;
  if (!first.as_integer() || !count.as_integer() || count.payload() < 1 || count.is(conv.taps(axis))) return false;
  if (!is_known_to_be_finite(conv.weights) || !may_rewrite<"drop-dead-taps">()) return false;
  conv.weights = slice(conv.weights, axis + 2, first, count);
  conv.op.pads[axis] = pad - first * dilation;
  return true;
}

/// Says that the input now has just the positions along `axis` that the result has, for one tap each.
void mark_flat(Conv& op, std::int64_t axis) {
  op.strides[axis] = op.dilations[axis] = 1;
  op.pads[axis] = 0;
}

Convolution with_taps_as_channels(Convolution conv, std::int64_t axis) {
  const Conv& op = conv.op;
  const std::int64_t taps = conv.taps(axis);
  conv.x =
      emit(StackTaps{axis + 2, taps, op.strides[axis], op.dilations[axis], op.pads[axis], op.space[axis], op.groups},
           {conv.x, conv.filler()});
  const Shape& sizes = conv.weights.shape();
  conv.weights = reshape(move_axis(conv.weights, axis + 2, 1), with(with(sizes, 1, sizes[1] * taps), axis + 2, 1));
  mark_flat(conv.op, axis);
  return conv;
}

Value flattened(const Convolution& conv, std::int64_t axis);

/// Stacked, a depthwise convolution would have groups of a few channels, which fill no vector.
Value sum_over_taps(Convolution conv, std::int64_t axis) {
  const Index zeros(conv.x.rank(), 0);
  const Shape reached = with(conv.x.shape(), axis + 2, max(conv.reach(axis), 0));
  const Value padded =
      emit(Pad{PadMode::constant, with(zeros, axis + 2, conv.op.pads[axis]), reached}, {conv.x, conv.filler()});
  Value total;
  for (std::int64_t tap = 0; tap < conv.taps(axis); ++tap) {
    Convolution part = conv;
    part.x = emit(Slice{with(zeros, axis + 2, tap * conv.op.dilations[axis]),
                        with(Index(conv.x.rank(), 1), axis + 2, conv.op.strides[axis]),
                        with(reached, axis + 2, conv.op.space[axis])},
                  {padded});
    part.weights = slice(conv.weights, axis + 2, tap, 1);
    mark_flat(part.op, axis);
    const Value sums = flattened(part, axis + 1);
    total = total ? total + sums : sums;
  }
  return total;
}

bool is_flat(const Convolution& conv, std::int64_t axis) {
  return conv.taps(axis) == 1 && conv.op.pads[axis].is(0) && provably(conv.reach(axis) <= conv.x.shape()[axis + 2]);
}

/// With no taps from `axis` on, but for the last two.
Value flattened(const Convolution& conv, std::int64_t axis) {
  constexpr std::int64_t most_summed_taps = 9;
  if (axis + 2 >= conv.rank()) return conv.emitted();
  if (is_flat(conv, axis)) return flattened(conv, axis + 1);
  const bool is_depthwise = conv.op.groups > 1 && conv.x.shape()[1].is(conv.op.groups);
  if (is_depthwise && conv.rank() == 3 && conv.taps(axis) <= most_summed_taps) return sum_over_taps(conv, axis);
  return flattened(with_taps_as_channels(conv, axis), axis + 1);
}

std::optional<Value> flatten(const Call& call, const RewriteContext& /*context*/) {
  const auto op = match<Conv>(&call);
  if (!op) return std::nullopt;
  Convolution conv{*op, Value(call.args[0]), Value(call.args[1]), call.args.size() > 2 ? Value(call.args[2]) : Value()};
  const bool is_wide = conv.x.dtype() == DType::f32 || conv.x.dtype() == DType::f64;
  if (product(conv.weights.shape()).is(0) || (!is_wide && !conv.zero_point)) return std::nullopt;
  bool has_dropped = false;
  bool is_deep = false;
  for (std::int64_t axis = 0; axis < conv.rank(); ++axis) {
    has_dropped = drop_dead_taps(conv, axis) || has_dropped;
    is_deep = is_deep || (axis + 2 < conv.rank() && !is_flat(conv, axis));
  }
  if (is_deep && may_rewrite<"flatten-convolution">()) return flattened(conv, 0);
  return has_dropped ? std::optional(conv.emitted()) : std::nullopt;
}

}  // namespace

Term flatten_convolutions(const Term& module) {
  return any_call(module, [](const Call& call) { return call.op() == op_of<Conv>(); }) ? rewrite(module, flatten)
                                                                                       : module;
}

}  // namespace isomorph
