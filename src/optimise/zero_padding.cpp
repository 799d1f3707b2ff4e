#include <algorithm>
#include <deque>

#include "eval/fold.h"
#include "language/blocks.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/fused_attention.h"
#include "ops/primitives/movement.h"
#include "optimise/masks.h"
#include "optimise/passes.h"
#include "optimise/rows.h"

namespace isomorph {
namespace {

/// Where values have their rows.
using Trail = std::unordered_map<Term, std::vector<Rows>>;

/// Follows rows to where they come from, nearest first, and adds each new place to the trail, up to `most` of them.
/// Stops at one that the `goal` has, and says whether it did.
bool walk_back(const Value& from, const Rows& at_first, Trail& trail, const Trail& goal = {},
               std::size_t most = SIZE_MAX) {
  for (std::deque<std::pair<Value, Rows>> pending{{from, at_first}}; !pending.empty() && trail.size() < most;) {
    const auto [x, rows] = pending.front();
    pending.pop_front();
    if (x.constant() != nullptr) continue;
    const auto met = goal.find(x.term());
    if (met != goal.end() && std::ranges::count(met->second, rows) > 0) return true;
    std::vector<Rows>& visits = trail[x.term()];
    if (std::ranges::count(visits, rows) > 0) continue;
    visits.push_back(rows);
    const Call* call = Builder::current().producer(x);
    if (call == nullptr) continue;
    const Passage passage = follow_rows(*call, x.shape(), rows);
    for (std::size_t i = 0; i < call->args.size(); ++i) {
      if (passage.operands[i]) pending.emplace_back(Value(call->args[i]), *passage.operands[i]);
    }
  }
  return false;
}

/// Whether they are made of the same tokens. Another sequence may be just as long.
bool share_tokens(const Value& queries, const Value& keys) {
  constexpr std::size_t most_in_a_layer = 256;
  for (std::size_t most = 8; most <= most_in_a_layer; most *= 2) {
    Trail of_queries;
    Trail of_keys;
    walk_back(queries, rows_along(queries.shape(), 2, 0), of_queries, {}, most);
    if (walk_back(keys, rows_along(keys.shape(), 2, 0), of_keys, of_queries, most)) return true;
  }
  return false;
}

/// Zeroes the results of one block, which has been emitted but for those.
class PaddingZeroer {
 public:
  explicit PaddingZeroer(const Let& block) {
    for (const Binding& binding : block.bindings) {
      const auto* call = binding.value.as<Call>();
      if (!match<Attention>(call) || !attends_to_itself(*call)) continue;
      attentions_.push_back(call);
      const Value result(binding.var);
      if (result.shape()[1].is(1)) continue;
      tokens_[result.term()].push_back(rows_along(result.shape(), 1, 0));
      for (const Attention::Operand which : {Attention::queries, Attention::keys, Attention::values}) {
        const Value x(call->args[which]);
        if (x.shape()[2].same_as(result.shape()[1])) walk_back(x, rows_along(x.shape(), 2, 0), tokens_);
      }
    }
  }

  Value zeroed(const Value& x) {
    if (as_tensor(x.type()) == nullptr || x.dtype() == DType::string) return x;
    const Shape& shape = x.shape();
    for (std::int64_t position = 0; position < x.rank(); ++position) {
      for (std::int64_t entry = -1; entry < x.rank(); ++entry) {
        if (entry == position || (entry >= 0 && shape[entry].is(1))) continue;
        const Expr entries = entry >= 0 ? shape[entry] : 1;
        const std::vector<const Call*> over = attentions_over(entries, shape[position]);
        if (over.empty() || shape[position].is(1)) continue;
        const Rows rows = rows_along(shape, position, entry >= 0 ? std::optional(entry) : std::nullopt);
        if (Trail own; !walk_back(x, rows, own, tokens_)) continue;
        Value is_real = seen_by(over, entries, shape[position]);
        if (!is_real) return x;
        if (entry > position) is_real = transpose(is_real, {1, 0});
        const Shape along = with(Shape(x.rank(), 1), position, shape[position]);
        is_real = reshape(is_real, entry >= 0 ? with(along, entry, entries) : along);
        return select(is_real, x, Value(Tensor::zeros(x.dtype(), {})));
      }
    }
    return x;
  }

  bool has_found_padding() const {
    return std::ranges::any_of(seen_, [](const auto& entry) { return static_cast<bool>(entry.second); });
  }

 private:
  /// Whether the last keys belong to the rows: they are the same tokens, or are added to a past.
  static bool attends_to_itself(const Call& attention) {
    Value keys(attention.args[Attention::keys]);
    const Value queries(attention.args[Attention::queries]);
    const Expr rows = queries.shape()[2];
    if (keys.shape()[2].same_as(rows)) return rows.is(1) || share_tokens(queries, keys);
    for (const Call* call = nullptr; (call = Builder::current().producer(keys)) != nullptr && call->op() != nullptr;) {
      if (const auto concat = match<Concat>(call)) return Value(call->args.back()).shape()[concat->axis].same_as(rows);
      if (call->args.empty() || !call->op()->element || call->op()->access > Access::view) return false;
      keys = Value(call->args[0]);
    }
    return false;
  }

  std::vector<const Call*> attentions_over(const Expr& entries, const Expr& length) const {
    std::vector<const Call*> over = attentions_;
    std::erase_if(over, [&](const Call* call) {
      const Shape asked = Value(call->args[Attention::queries]).shape();
      return !asked[0].same_as(entries) || !asked[2].same_as(length);
    });
    return over;
  }

  /// bool [entries, length]. Empty if some attention sees all.
  Value seen_by(const std::vector<const Call*>& attentions, const Expr& entries, const Expr& length) {
    Value& known = seen_[attentions.front()];
    if (known) return known;
    std::vector<Mask> masks;
    for (const Call* attention : attentions) {
      const std::optional<Mask> mask = masks_.read(*attention);
      if (!mask || (mask->depth == 0 && !mask->has_range())) return {};
      if (std::ranges::none_of(masks, [&](const Mask& other) { return other.is_like(*mask); })) masks.push_back(*mask);
    }
    for (const Mask& mask : masks) {
      const Value last = slice(masks_.sight_of(mask).seen, 1, mask.shape[3] - length, length);
      known = known ? known | last : last;
    }
    return known = broadcast_to(known, {entries, length});
  }

  Masks masks_{[](const Value& x) { return Builder::current().producer(x); }};
  std::vector<const Call*> attentions_;
  Trail tokens_;
  std::unordered_map<const Call*, Value> seen_;  ///< By the first of the attentions.
};

}  // namespace

Term zero_padding(const Term& module) {
  Module result = as_module(module);
  const auto main = result.functions.find("main");
  if (main == result.functions.end()) return module;
  Function function = *main->second.as<Function>();
  const Let& block = *function.body.as<Let>();
  Builder builder(fold_call);
  for (const Binding& binding : block.bindings) builder.append(binding);
  PaddingZeroer zeroer(block);
  Value outputs(block.body);
  const Term definition = builder.definition(outputs);
  if (const auto* tuple = definition.as<Tuple>()) {
    std::vector<Value> fields;
    for (const Term& field : tuple->fields) fields.push_back(zeroer.zeroed(Value(field)));
    outputs = builder.tuple(fields);
  } else {
    outputs = zeroer.zeroed(outputs);
  }
  if (!zeroer.has_found_padding()) return module;
  function.body = builder.finish(outputs);
  main->second = function;
  return remove_dead_code(result);
}

}  // namespace isomorph
