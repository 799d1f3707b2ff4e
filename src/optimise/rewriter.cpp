#include "optimise/rewriter.h"

#include <algorithm>

#include "eval/fold.h"
#include "ir/node_list.h"
#include "language/blocks.h"
#include "optimise/passes.h"

namespace isomorph {
namespace {

class Rewriter final : public BlockRebuilder, public RewriteContext {
 public:
  Rewriter(const Term& function, const Rule& rule) : rule_(rule), uses_(function) {}

  const Term& result() const override { return result_; }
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
    result_ = binding.var;
    const RewriteScope scope(call->origin);
    try {
      std::optional<Value> folded = fold_(*call, binding.var.as<Var>()->type);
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
  BoundedFolder fold_;
  UseCounts uses_;
  Term result_;
};

}  // namespace

std::optional<double> number_in(const Value& x) {
  if (x.constant() == nullptr || x.constant()->count() != 1) return std::nullopt;
  return x.constant()->real_at(0);
}

bool has_only_constants(const Call& call) { return std::ranges::all_of(call.args, is<Constant>); }

Term rewrite(const Term& module, const Rule& rule) {
  return remove_dead_code(map_functions(
      module, [&](const Term& function) { return Rewriter(function, rule).rebuild(function, fold_call); }));
}

std::optional<Value> first_of(std::initializer_list<RuleFunction> rules, const Call& call,
                              const RewriteContext& context) {
  for (const RuleFunction rule : rules) {
    if (auto replacement = rule(call, context)) return replacement;
  }
  return std::nullopt;
}

Term rewrite_with(const Term& module, std::initializer_list<RuleFunction> rules) {
  return rewrite(module,
                 [&](const Call& call, const RewriteContext& context) { return first_of(rules, call, context); });
}

}  // namespace isomorph
