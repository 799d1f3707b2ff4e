#include "language/blocks.h"
#include "ops/axes.h"
#include "ops/layers.h"
#include "ops/primitives/movement.h"
#include "optimise/linear_rules.h"
#include "optimise/passes.h"
#include "optimise/thresholds.h"

namespace isomorph {
namespace {

/// A reshape of a reshape is one reshape.
std::optional<Value> join_reshapes(const Call& call, const RewriteContext& context) {
  const auto outer = match<Reshape>(&call);
  const Call* inner = outer ? context.producer(Value(call.args[0])) : nullptr;
  if (!match<Reshape>(inner)) return std::nullopt;
  const Value source(inner->args[0]);
  // Then a check fails first, or this is a branch that no call takes.
  if (provably(product(source.shape()) != product(outer->shape))) return std::nullopt;
  return same(source.shape(), outer->shape) ? source : emit(*outer, {source});
}

std::optional<Value> join_transposes(const Call& call, const RewriteContext& context) {
  const auto outer = match<Transpose>(&call);
  const Call* first = outer ? context.producer(Value(call.args[0])) : nullptr;
  const auto inner = match<Transpose>(first);
  if (!inner) return std::nullopt;
  Axes axes;
  for (const std::int64_t axis : outer->axes) axes.push_back(inner->axes[axis]);
  return transpose(Value(first->args[0]), axes);
}

/// The slice that covers `a` and then `b`, if they are neighbours along `axis` of one tensor.
std::optional<Value> join_neighbours(const Value& a, const Value& b, std::int64_t axis, const RewriteContext& context) {
  const Call* first = context.producer(a);
  const Call* second = context.producer(b);
  auto left = match<Slice>(first);
  const auto right = match<Slice>(second);
  if (!left || !right || first->args[0] != second->args[0] || !same(left->steps, right->steps)) return std::nullopt;
  const Expr end = left->starts[axis] + left->shape[axis] * left->steps[axis];
  if (!same(with(left->starts, axis, end), right->starts)) return std::nullopt;
  left->shape[axis] = left->shape[axis] + right->shape[axis];
  const Value source(first->args[0]);
  const bool is_whole = same(left->shape, source.shape()) && same(left->starts, Index(source.rank(), 0)) &&
                        same(left->steps, Index(source.rank(), 1));
  return is_whole ? source : emit(*left, {source});
}

/// Pieces that were split apart go into a concatenation as one, which their producer can then write in place.
std::optional<Value> rejoin_pieces(const Call& call, const RewriteContext& context) {
  const auto joined = match<Concat>(&call);
  if (!joined) return std::nullopt;
  std::vector<Value> pieces;
  for (const Term& arg : call.args) {
    const auto both = pieces.empty() ? std::nullopt : join_neighbours(pieces.back(), Value(arg), joined->axis, context);
    if (both) pieces.pop_back();
    pieces.push_back(both.value_or(Value(arg)));
  }
  if (pieces.size() == call.args.size()) return std::nullopt;
  return pieces.size() == 1 ? pieces[0] : emit(*joined, pieces);
}

std::optional<Value> join_moves(const Call& call, const RewriteContext& context) {
  return first_of({logged<"join-reshapes", join_reshapes>, logged<"join-transposes", join_transposes>,
                   logged<"rejoin-pieces", rejoin_pieces>},
                  call, context);
}

/// Linear rules change the last bits, so they leave alone whatever leads to a threshold. `other_rules` do not.
Term merge_layers(const Term& module, std::initializer_list<RuleFunction> linear_rules,
                  std::initializer_list<RuleFunction> other_rules = {}) {
  if (!any_call(module, is_contraction)) return rewrite_with(module, other_rules);
  const std::unordered_set<Term> delicate = variables_before_thresholds(module);
  return rewrite(module, [&](const Call& call, const RewriteContext& context) {
    const auto merged = delicate.contains(context.result()) ? std::nullopt : first_of(linear_rules, call, context);
    return merged ? merged : first_of(other_rules, call, context);
  });
}

}  // namespace

Term simplify_moves(const Term& module) { return rewrite(module, join_moves); }

Term simplify_graph(const Term& module) {
  const Term tidied =
      merge_layers(module, {logged<"absorb-scale", absorb_scale>, logged<"absorb-shift", absorb_shift>}, {join_moves});
  // These need the first round's plain layers, and the use counts that it leaves.
  return merge_layers(tidied,
                      {logged<"absorb-input-affine", absorb_input_affine>, logged<"join-pointwise", join_pointwise>,
                       logged<"pool-before-pointwise", pool_before_pointwise>,
                       logged<"convolve-before-repeat", convolve_before_repeat>, logged<"absorb-shift", absorb_shift>});
}

}  // namespace isomorph
