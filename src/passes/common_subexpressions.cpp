#include "ir/node_list.h"
#include "ir/structural.h"
#include "passes/blocks.h"
#include "passes/clean_up.h"

namespace isomorph {
namespace {

class Merger final : public BlockRebuilder {
  Term operand(const Term& atom) override {
    if (!is<Constant>(atom)) return BlockRebuilder::operand(atom);
    return constants_.try_emplace(StructuralKey(atom), atom).first->second;
  }

  std::optional<Value> simplify(Binding& binding) override {
    if (!is<Call, Tuple, TupleGetItem, Closure>(binding.value) || has_effect(binding.value)) return std::nullopt;
    // Without operands, the same constructor may make values of different types.
    if (const auto* call = binding.value.as<Call>(); call != nullptr && call->op() == nullptr && call->args.empty()) {
      return std::nullopt;
    }
    const auto [entry, is_new] = available_.try_emplace(StructuralKey(binding.value), binding.var);
    if (!is_new) return Value(entry->second);
    added_.back().push_back(entry->first);
    return std::nullopt;
  }

  void on_block_start() override { added_.emplace_back(); }

  void on_block_end() override {
    for (const StructuralKey& key : added_.back()) available_.erase(key);
    added_.pop_back();
  }

  std::unordered_map<StructuralKey, Term> constants_;
  std::unordered_map<StructuralKey, Term> available_;
  std::vector<std::vector<StructuralKey>> added_;  ///< By each open block.
};

}  // namespace

Term merge_common_subexpressions(const Term& module) {
  Merger merger;
  return map_functions(module, [&](const Term& function) { return merger.rebuild(function); });
}

}  // namespace isomorph
