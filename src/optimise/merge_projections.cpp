#include <algorithm>

#include "eval/fold.h"
#include "ir/rewrite_log.h"
#include "ir/term_table.h"
#include "language/blocks.h"
#include "ops/primitives/contraction.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/movement.h"
#include "optimise/passes.h"

namespace isomorph {
namespace {

struct Projection {
  Term result;
  Value weights;
  Value bias;  ///< Possibly empty.
  Expr first_column = 0;

  const Expr& columns() const { return weights.shape()[1]; }
};

/// The projections of one input in one block.
struct Family {
  Term input;
  std::string origin;
  std::vector<Projection> members;
  Value merged;
};

class ProjectionMerger final : public BlockRebuilder {
 public:
  explicit ProjectionMerger(const Term& function) {
    const std::vector<const Let*> blocks = blocks_in(function);
    for (const Let* block : blocks) {
      users_[block->body].push_back(nullptr);
      for (const Binding& binding : block->bindings) {
        blocks_[binding.var] = block;
        for (const Term& atom : parts_of(binding.value).operands) users_[atom].push_back(&binding);
      }
    }
    for (const Let* block : blocks) find_families(*block);
  }

  bool has_work() const { return !families_.empty(); }

 private:
  void find_families(const Let& block) {
    std::unordered_map<Term, std::shared_ptr<Family>> by_input;
    for (const Binding& binding : block.bindings) {
      std::optional<Projection> projection = as_projection(binding, block);
      if (!projection) continue;
      const Call& call = *binding.value.as<Call>();
      std::shared_ptr<Family>& family = by_input[call.args[0]];
      if (!family) {
        family = std::make_shared<Family>(Family{call.args[0], call.origin, {*projection}});
        continue;
      }
      projection->first_column = family->members.back().first_column + family->members.back().columns();
      family->members.push_back(*projection);
      families_[family->members.front().result] = families_[projection->result] = family;
    }
  }

  std::optional<Projection> as_projection(const Binding& binding, const Let& block) {
    const auto* call = binding.value.as<Call>();
    if (!match<MatMul>(call)) return std::nullopt;
    Projection projection{binding.var, Value(call->args[1])};
    const Value& weights = projection.weights;
    if (weights.constant() == nullptr || weights.rank() != 2 || weights.dtype() != DType::f32) return std::nullopt;
    const std::vector<const Binding*>& users = users_[binding.var];
    const Call* sum = users.size() == 1 ? call_in(users[0]) : nullptr;
    if (sum != nullptr && blocks_[users[0]->var] == &block && sum->op() == elementwise_op(Op::add)) {
      projection.bias = Value(sum->args[sum->args[0] == binding.var ? 1 : 0]);
      projection.result = users[0]->var;
      if (projection.bias.constant() == nullptr || !same(projection.bias.shape(), Shape{projection.columns()}))
        return std::nullopt;
    }
    const auto is_view = [](const Binding* user) {
      const Call* call = call_in(user);
      return call != nullptr && call->op() != nullptr && call->op()->access == Access::view;
    };
    return std::ranges::all_of(users_[projection.result], is_view) ? std::optional(projection) : std::nullopt;
  }

  static const Call* call_in(const Binding* binding) {
    return binding != nullptr ? binding->value.as<Call>() : nullptr;
  }

  std::optional<Value> simplify(Binding& binding) override {
    const auto found = families_.find(binding.var);
    if (found == families_.end()) return std::nullopt;
    Family& family = *found->second;
    if (!family.merged && may_rewrite<"merge-projections">(family.origin)) family.merged = merge(family);
    if (!family.merged) return std::nullopt;
    const Projection& member = *std::ranges::find(family.members, binding.var, &Projection::result);
    return slice(family.merged, family.merged.rank() - 1, member.first_column, member.columns());
  }

  Value merge(const Family& family) {
    Builder::current().set_origin(family.origin);
    std::vector<Value> weights;
    std::vector<Value> biases;
    for (const Projection& member : family.members) {
      weights.push_back(member.weights);
      biases.push_back(member.bias ? member.bias : full(DType::f32, {member.columns()}, 0));
    }
    const Value product = emit(MatMul{}, {Value(operand(family.input)), concat(weights, 1)});
    for (const Value& part : weights) part.constant()->release_pages();
    const bool has_bias = std::ranges::any_of(family.members, &Value::operator bool, & Projection::bias);
    return has_bias ? product + concat(biases, 0) : product;
  }

  TermMap<const Let*> blocks_;                                  ///< Where each variable is bound.
  TermMap<std::vector<const Binding*>> users_;                  ///< Null for the result of a block.
  std::unordered_map<Term, std::shared_ptr<Family>> families_;  ///< By each member's result.
};

}  // namespace

Term merge_projections(const Term& module) {
  return map_functions(module, [](const Term& function) {
    ProjectionMerger merger(function);
    return merger.has_work() ? merger.rebuild(function, fold_call) : function;
  });
}

}  // namespace isomorph
