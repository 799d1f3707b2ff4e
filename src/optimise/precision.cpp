#include "optimise/precision.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "kernels/tuned/contraction.h"
#include "ops/primitives/contraction.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/movement.h"
#include "optimise/clean_up.h"
#include "optimise/rewriter.h"

namespace isomorph {
namespace {

/// Rounds before the views that lead to `x`, so that the kernel that computes it can store it narrow.
Value in_bf16(const Value& x, const RewriteContext& context, int depth = 4) {
  const Call* call = context.producer(x);
  const bool moves = call != nullptr && call->op() != nullptr && call->op()->element &&
                     (call->op()->access == Access::view || call->op() == op_of<Concat>());
  if (!moves || depth == 0 || context.uses(x) != 1) return cast(DType::bf16, x);
  const Call view = *call;
  std::vector<Value> operands;
  for (const Term& arg : view.args) {
    if (context.uses(Value(arg)) != 1) return cast(DType::bf16, x);
  }
  for (const Term& arg : view.args) operands.push_back(in_bf16(Value(arg), context, depth - 1));
  return Builder::current().call(view.op(), operands, view.attrs);
}

/// Rounds a filter to bf16 so that its errors nearly cancel, by giving a few weights near a tie their other neighbour.
/// Activations have a common mean, which would multiply the errors' sum.
void round_filter(std::span<const float> weights, std::span<std::uint16_t> rounded) {
  constexpr double weight_of_sum = 0.25;
  const auto error_of = [](std::uint32_t bits, float weight) {
    return double{std::bit_cast<float>(bits << 16U)} - weight;
  };
  double sum = 0;
  for (std::size_t i = 0; i < weights.size(); ++i) sum += error_of(rounded[i], weights[i]);
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const std::uint32_t toward_zero = std::bit_cast<std::uint32_t>(weights[i]) >> 16U;
    const std::uint32_t other = rounded[i] == toward_zero ? toward_zero + 1 : toward_zero;
    const double before = error_of(rounded[i], weights[i]);
    const double after = error_of(other, weights[i]);
    const double moved = sum - before + after;
    if (before != 0 && (after * after) - (before * before) < weight_of_sum * ((sum * sum) - (moved * moved))) {
      rounded[i] = static_cast<std::uint16_t>(other);
      sum = moved;
    }
  }
}

Value round_filters(const Value& weights) {
  Tensor rounded = cast(DType::bf16, weights).constant()->copy();
  const auto size = static_cast<std::size_t>(rounded.count() / rounded.shape()[0]);
  for (std::size_t first = 0; std::cmp_less(first, rounded.count()); first += size) {
    round_filter(weights.constant()->elements<float>().subspan(first, size),
                 rounded.mutable_elements<std::uint16_t>().subspan(first, size));
  }
  return Value(rounded);
}

/// Winograd's method saves more than bf16 would on these, and does not go with it.
bool is_faster_in_f32(const Conv& conv, const Value& weights) {
  const Shape& shape = weights.shape();
  const std::vector<std::int64_t> ones{1, 1};
  return weights.constant() != nullptr && conv.strides == ones && conv.dilations == ones && conv.groups == 1 &&
         provably(shape[2] == 3 && shape[3] == 3 && min(shape[0], shape[1]) >= 32) &&
         estimate(product(conv.space)) >= 14 * 14;
}

std::optional<Value> narrow_factors(const Call& call, const RewriteContext& context) {
  if (call.op() != op_of<Conv>() && call.op() != op_of<MatMul>()) return std::nullopt;
  const Value left(call.args[0]);
  const Value right(call.args[1]);
  const ContractionKind kind = classify(call, left.tensor_type(), right.tensor_type());
  if (left.dtype() != DType::f32 || kind == ContractionKind::none || kind == ContractionKind::depthwise) {
    return std::nullopt;
  }
  if (const auto conv = match<Conv>(&call); conv && is_faster_in_f32(*conv, right)) return std::nullopt;
  const Value rounded = in_bf16(left, context);
  const bool has_filters = call.op() == op_of<Conv>() && right.constant() != nullptr;
  return Builder::current().call(call.op(), {rounded, has_filters ? round_filters(right) : in_bf16(right, context)},
                                 call.attrs);
}

}  // namespace

Term multiply_in_bf16(const Term& module) {
  return merge_common_subexpressions(rewrite(module, logged<"multiply-in-bf16", narrow_factors>));
}

}  // namespace isomorph
