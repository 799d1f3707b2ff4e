#include "ir/node_list.h"
#include "ir/rewrite_log.h"
#include "ir/structural.h"
#include "language/blocks.h"
#include "optimise/passes.h"

namespace isomorph {
namespace {

class Merger final : public BlockRebuilder {
  using Table = GrowingTable<std::pmr::unordered_map<StructuralKey, Term>>;

  Term operand(const Term& atom) override {
    if (!is<Constant>(atom)) return BlockRebuilder::operand(atom);
    const Term& first = constants_.try_emplace(StructuralKey(atom), atom).first->second;
    return first != atom && may_rewrite<"merge-constants">() ? first : atom;
  }

  std::optional<Value> simplify(Binding& binding) override {
    if (!is<Call, Tuple, TupleGetItem, Closure>(binding.value) || has_effect(binding.value)) return std::nullopt;
    const auto [entry, is_new] = available_.try_emplace(StructuralKey(binding.value), binding.var);
    if (is_new) added_.back().push_back(entry->first);
    // One call of a constructor may make values of different types.
    const Value earlier(entry->second);
    const bool serves = !is_new && (binding.checked || same_type(earlier.type(), Value(binding.var).type()));
    const auto* call = binding.value.as<Call>();
    const std::string_view node = call != nullptr ? call->origin : std::string_view();
    return serves && may_rewrite<"merge-subexpressions">(node) ? std::optional(earlier) : std::nullopt;
  }

  void on_block_start() override { added_.emplace_back(); }

  void on_block_end() override {
    for (const StructuralKey& key : added_.back()) available_.erase(key);
    added_.pop_back();
  }

  Table constants_;
  Table available_;
  std::vector<std::vector<StructuralKey>> added_;  ///< By each open block.
};

}  // namespace

Term merge_common_subexpressions(const Term& module) {
  Merger merger;
  return map_functions(module, [&](const Term& function) { return merger.rebuild(function); });
}

}  // namespace isomorph
