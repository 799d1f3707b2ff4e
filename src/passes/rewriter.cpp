#include "passes/rewriter.h"

#include "eval/interpreter.h"
#include "ir/node_list.h"
#include "passes/blocks.h"
#include "passes/clean_up.h"

namespace isomorph {
namespace {

class Rewriter final : public BlockRebuilder, public RewriteContext {
 public:
  Rewriter(const Term& function, const Rule& rule) : rule_(rule) {
    for (const Let* block : blocks_in(function)) {
      for (const Binding& binding : block->bindings) {
        for (const Term& atom : parts_of(binding.value).operands) ++uses_[atom];
      }
      ++uses_[block->body];
    }
  }

  const Call* producer(const Value& value) const override { return Builder::current().producer(value); }

  std::int64_t uses(const Value& value) const override {
    const auto found = uses_.find(value.term());
    return found != uses_.end() ? found->second : 1;
  }

 private:
  std::optional<Value> simplify(Binding& binding) override {
    Builder& builder = Builder::current();
    if (is<Var, Constant>(binding.value)) return Value(binding.value);
    if (const auto* item = binding.value.as<TupleGetItem>()) {
      const auto* tuple = builder.definition(Value(item->tuple)).as<Tuple>();
      if (tuple != nullptr) return Value(tuple->fields.at(item->index));
    }
    const auto* call = binding.value.as<Call>();
    if (call == nullptr || call->op() == nullptr) return std::nullopt;
    builder.set_origin(call->origin);
    const RewriteScope scope(call->origin);
    try {
      std::optional<Value> folded = fold_call(*call, binding.var.as<Var>()->type);
      return folded && may_rewrite<"fold-constant">(call->origin) ? folded : rule_(*call, *this);
    } catch (const Error& error) {
      throw error.at(call->origin);
    }
  }

  void on_replaced(const Term& var, const Term& atom) override {
    const std::int64_t inherited = uses_[var];
    uses_.try_emplace(atom, 1).first->second += inherited - 1;
  }

  const Rule& rule_;
  std::unordered_map<Term, std::int64_t> uses_;
};

bool calls_composite(const Term& module) {
  for (const auto& [name, function] : as_module(module).functions) {
    for (const Let* block : blocks_in(function)) {
      for (const Binding& binding : block->bindings) {
        const auto* call = binding.value.as<Call>();
        if (call != nullptr && call->op() != nullptr && call->op()->body) return true;
      }
    }
  }
  return false;
}

std::optional<Value> inline_composite(const Call& call, const RewriteContext& /*context*/) {
  if (!call.op()->body) return std::nullopt;
  return call.op()->body(call.attrs, std::vector<Value>(call.args.begin(), call.args.end()));
}

}  // namespace

Term rewrite(const Term& module, const Rule& rule) {
  return remove_dead_code(map_functions(
      module, [&](const Term& function) { return Rewriter(function, rule).rebuild(function, fold_call); }));
}

Term rewrite_with(const Term& module, std::initializer_list<RuleFunction> rules) {
  return rewrite(module, [&](const Call& call, const RewriteContext& context) -> std::optional<Value> {
    for (const RuleFunction rule : rules) {
      if (auto replacement = rule(call, context)) return replacement;
    }
    return std::nullopt;
  });
}

Term fold_constants(const Term& module) {
  return rewrite(module, [](const Call& /*call*/, const RewriteContext& /*context*/) { return std::nullopt; });
}

Term inline_composites(const Term& module) {
  Term result = module;
  while (calls_composite(result)) result = rewrite(result, inline_composite);
  return result;
}

}  // namespace isomorph
