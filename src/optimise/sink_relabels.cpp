#include <unordered_set>

#include "ir/rewrite_log.h"
#include "language/blocks.h"
#include "ops/primitives/append.h"
#include "optimise/passes.h"

namespace isomorph {
namespace {

class RelabelSinker final : public BlockRebuilder {
 public:
  explicit RelabelSinker(const Function& function) {
    const std::unordered_set<Term> parameters(function.params.begin(), function.params.end());
    for (const Binding& binding : function.body.as<Let>()->bindings) {
      const auto* call = binding.value.as<Call>();
      if (is_corner_slice(call) && parameters.contains(call->args[0])) relabels_.emplace(binding.var, call);
    }
  }

  bool has_work() const { return !relabels_.empty(); }

 private:
  std::optional<Value> simplify(Binding& binding) override {
    const auto* call = binding.value.as<Call>();
    if (depth_ < 2 || call == nullptr || call->op() == nullptr || !call->op()->element) return std::nullopt;
    Call local = *call;
    for (Term& arg : local.args) {
      const auto found = relabels_.find(arg);
      if (found == relabels_.end() || !may_rewrite<"sink-relabel">(call->origin)) continue;
      const Call& relabel = *found->second;
      arg = Builder::current().call(relabel.op(), {Value(relabel.args[0])}, relabel.attrs).term();
    }
    binding.value = local;
    return std::nullopt;
  }

  void on_block_start() override { ++depth_; }
  void on_block_end() override { --depth_; }

  std::unordered_map<Term, const Call*> relabels_;
  int depth_ = 0;
};

}  // namespace

Term sink_relabels(const Term& module) {
  return map_functions(module, [](const Term& function) {
    RelabelSinker sinker(*function.as<Function>());
    return sinker.has_work() && blocks_in(function).size() > 1 ? sinker.rebuild(function) : function;
  });
}

}  // namespace isomorph
