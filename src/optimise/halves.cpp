#include <algorithm>

#include "language/blocks.h"
#include "ops/primitives/blend.h"
#include "ops/primitives/conversion.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/reduce.h"
#include "ops/primitives/window.h"
#include "optimise/passes.h"
#include "optimise/rewriter.h"
#include "optimise/thresholds.h"

namespace isomorph {
namespace {

bool holds_halves(const Term& atom) {
  const Value value(atom);
  return as_tensor(value.type()) != nullptr && is_half(value.dtype());
}

bool can_widen(const Call* call) {
  return call != nullptr && call->op() != nullptr && call->op()->element && call->op()->name != "bitcast";
}

bool only_moves(const Call& call) { return call.op()->access == Access::view || call.op()->access == Access::gather; }

/// Whether each element of the result is one of an operand, but for its sign and type.
bool picks(const Call& call) {
  const auto compares = [](Combiner combiner) { return combiner == Combiner::min || combiner == Combiner::max; };
  if (const auto reduce = match<Reduce>(&call)) return compares(reduce->combiner);
  if (const auto pool = match<Pool>(&call)) return compares(pool->combiner);
  if (const auto blend = match<BlendPixels>(&call)) return compares(blend->combiner);
  static const std::array choices{op_of<Cast>(),           elementwise_op(Op::select), elementwise_op(Op::min),
                                  elementwise_op(Op::max), elementwise_op(Op::negate), elementwise_op(Op::abs)};
  return only_moves(call) || std::ranges::count(choices, call.op()) > 0;
}

/// The 16-bit values that some reader must see rounded, and that all therefore do. Values of other
/// types are among them if they may have been picked from such a one.
class RoundedValues {
 public:
  explicit RoundedValues(const Term& module) {
    for_each_block(module, [&](const Let& block) {
      require(block.body);
      for (const Binding& binding : block.bindings) study(binding);
    });
    // What no formula gives is stored already.
    for (const auto& [atom, others] : followers_) {
      if (!computed_.contains(atom) && holds_halves(atom)) require(atom);
    }
    while (!pending_.empty()) {
      const auto found = followers_.find(pending_.back());
      pending_.pop_back();
      if (found == followers_.end()) continue;
      for (const Term& follower : found->second) require(follower);
    }
  }

  bool contains(const Term& var) const { return rounded_.contains(var); }

 private:
  void require(const Term& atom) {
    const bool is_number = atom.as<Constant>() != nullptr && Value(atom).rank() == 0;
    if (!is_number && rounded_.insert(atom).second) pending_.push_back(atom);
  }

  void study(const Binding& binding) {
    const auto* call = binding.value.as<Call>();
    const Type& type = binding.var.as<Var>()->type;
    const bool needs_rounded = !can_widen(call) || is_explicit_cast(*call) || is_threshold(*call, type);
    if (can_widen(call) && !is_explicit_cast(*call)) computed_.insert(binding.var);
    for (const Term& atom : parts_of(binding.value).operands) {
      if (needs_rounded) {
        require(atom);
      } else if (picks(*call)) {
        followers_[binding.var].push_back(atom);
        if (only_moves(*call) && holds_halves(atom)) followers_[atom].push_back(binding.var);
      }
    }
  }

  TermSet computed_;
  TermMap<std::vector<Term>> followers_;  ///< What is rounded if the key is.
  TermSet rounded_;
  std::vector<Term> pending_;
};

/// The f32 value that `x` was narrowed from, if nothing asked for that rounding.
Value unrounded(const Value& x, const RewriteContext& context) {
  const Call* call = context.producer(x);
  return match<Cast>(call) && Value(call->args[0]).dtype() == DType::f32 ? Value(call->args[0]) : Value();
}

/// `is_rounded` tells of the call's own result.
std::optional<Value> widen(const Call& call, const RewriteContext& context, bool is_rounded) {
  if (!can_widen(&call)) return std::nullopt;
  const DType dtype = Value(context.result()).dtype();
  std::vector<Value> operands(call.args.begin(), call.args.end());
  const bool casts = call.op() == op_of<Cast>() || is_explicit_cast(call);
  if (std::ranges::none_of(call.args, holds_halves)) {
    return casts && is_half(dtype) && is_rounded ? std::optional(explicit_cast(dtype, operands[0])) : std::nullopt;
  }
  const auto is_wide = [&](const Value& x) { return static_cast<bool>(unrounded(x, context)); };
  if (casts && !is_wide(operands[0])) return is_half(dtype) ? std::nullopt : std::optional(cast(dtype, operands[0]));
  if ((only_moves(call) && is_rounded) || !may_rewrite<"widen-halves">(call.origin)) return std::nullopt;

  for (Value& x : operands) {
    if (is_half(x.dtype())) x = is_wide(x) ? unrounded(x, context) : cast(DType::f32, x);
  }
  const Value wide = casts ? operands[0] : Builder::current().call(call.op(), operands, call.attrs);
  return is_rounded || is_explicit_cast(call) ? explicit_cast(dtype, wide) : cast(dtype, wide);
}

bool computes_with_halves(const Term& module) {
  return any_call(module,
                  [](const Call& call) { return can_widen(&call) && std::ranges::any_of(call.args, holds_halves); });
}

std::optional<Value> make_explicit(const Call& call, const RewriteContext& /*context*/) {
  const auto conversion = match<Cast>(&call);
  return conversion ? std::optional(explicit_cast(conversion->dtype, Value(call.args[0]))) : std::nullopt;
}

}  // namespace

Term widen_halves(const Term& module) {
  if (!computes_with_halves(module)) return module;
  const Term merged = merge_common_subexpressions(module);  // Twins are one value.
  const RoundedValues rounded(merged);
  return rewrite(merged, [&](const Call& call, const RewriteContext& context) {
    return widen(call, context, rounded.contains(context.result()));
  });
}

Term widen_halves_exactly(const Term& module) {
  if (!computes_with_halves(module)) return module;
  return rewrite(module, [](const Call& call, const RewriteContext& context) { return widen(call, context, true); });
}

Term make_casts_explicit(const Term& module) {
  return computes_with_halves(module) ? rewrite(module, make_explicit) : module;
}

}  // namespace isomorph
