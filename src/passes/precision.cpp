#include "passes/precision.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "kernels/tuned/contraction.h"
#include "ops/contraction.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/rounding.h"
#include "passes/blocks.h"
#include "passes/clean_up.h"
#include "passes/rewriter.h"

namespace isomorph {
namespace {

/// The f32 value that `x` was narrowed from, if nothing asked for that rounding.
Value unrounded(const Value& x, const RewriteContext& context) {
  const Call* call = context.producer(x);
  return match<Cast>(call) && Value(call->args[0]).dtype() == DType::f32 ? Value(call->args[0]) : Value();
}

std::optional<Value> widen(const Call& call, const RewriteContext& context) {
  const OpDef& op = *call.op();
  if (!op.element || op.name == "bitcast") return std::nullopt;
  std::vector<Value> operands(call.args.begin(), call.args.end());
  std::vector<Type> types;
  bool has_halves = false;
  bool has_stored_halves = false;
  for (const Value& x : operands) {
    types.push_back(x.type());
    if (!is_half(x.dtype())) continue;
    has_halves = true;
    has_stored_halves |= !unrounded(x, context) && (x.constant() == nullptr || x.rank() > 0);
  }
  const bool only_moves = op.access == Access::view || op.access == Access::gather || &op == op_of<Cast>();
  if (!has_halves || (only_moves && has_stored_halves)) return std::nullopt;

  for (Value& x : operands) {
    if (is_half(x.dtype())) x = unrounded(x, context) ? unrounded(x, context) : cast(DType::f32, x);
  }
  const DType dtype = as_tensor(op.infer(call.attrs, types))->dtype;
  return cast(dtype, &op == op_of<Cast>() ? operands[0] : Builder::current().call(&op, operands, call.attrs));
}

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

Term widen_halves(const Term& module) {
  const auto reads_halves = [](const Call& call) {
    return call.op()->element &&
           std::ranges::any_of(call.args, [](const Term& arg) { return is_half(Value(arg).dtype()); });
  };
  return any_call(module, reads_halves) ? rewrite(module, logged<"widen-halves", widen>) : module;
}

Term multiply_in_bf16(const Term& module) {
  return merge_common_subexpressions(rewrite(module, logged<"multiply-in-bf16", narrow_factors>));
}

}  // namespace isomorph
