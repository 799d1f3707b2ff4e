#include <algorithm>
#include <bit>
#include <utility>

#include "ops/layers.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/movement.h"
#include "optimise/passes.h"
#include "optimise/rewriter.h"

namespace isomorph {
namespace {

/// Rounds before the views that lead to `x`, so that the kernel that computes it can store it narrow.
Value in_bf16(const Value& x, const RewriteContext& context, int depth = 4) {
  const Call* call = context.producer(x);
  const bool moves = call != nullptr && call->op() != nullptr && call->op()->element &&
                     (call->op()->access == Access::view || call->op() == op_of<Concat>());
  const auto is_shared = [&](const Term& atom) { return context.uses(Value(atom)) != 1; };
  if (!moves || depth == 0 || is_shared(x.term()) || std::ranges::any_of(call->args, is_shared))
    return cast(DType::bf16, x);
  const Call view = *call;
  std::vector<Value> operands;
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

Value narrow_factors(const Call& call, const RewriteContext& context) {
  const Value left = in_bf16(Value(call.args[0]), context);
  const Value right(call.args[1]);
  const bool has_filters = call.op() == op_of<Conv>() && right.constant() != nullptr;
  return Builder::current().call(call.op(), {left, has_filters ? round_filters(right) : in_bf16(right, context)},
                                 call.attrs);
}

}  // namespace

Term multiply_in_bf16(const Term& module, const std::function<bool(const Call&)>& gains) {
  const auto narrow = [&](const Call& call, const RewriteContext& context) -> std::optional<Value> {
    const bool suits = is_contraction(call) && Value(call.args[0]).dtype() == DType::f32 && gains(call);
    if (!suits || !may_rewrite<"multiply-in-bf16">(call.origin)) return std::nullopt;
    return narrow_factors(call, context);
  };
  return merge_common_subexpressions(rewrite(module, narrow));
}

}  // namespace isomorph
