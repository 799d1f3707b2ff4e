#include <algorithm>
#include <unordered_map>

#include "expr/analysis.h"
#include "import/imported_model.h"
#include "language/blocks.h"
#include "ops/primitives/check.h"

namespace isomorph {
namespace {

/// Sets of sizes that are equal. A set that holds a number is led by it.
class EqualSizes {
 public:
  /// Halves the path as it goes, so that none stays long.
  Expr leader_of(Expr size) {
    for (auto next = leaders_.find(size.node()); next != leaders_.end(); next = leaders_.find(size.node())) {
      if (const auto after = leaders_.find(next->second.node()); after != leaders_.end()) next->second = after->second;
      size = next->second;
    }
    return size;
  }

  void learn(const Expr& condition) {
    visit_nodes(condition, [&](const Expr& node) {
      if (node.op() == Op::equal && node.operand(0).dtype() == DType::index) join(node.operand(0) - node.operand(1));
      return node.op() == Op::bit_and;
    });
  }

 private:
  void join(const Expr& difference) {
    for (const Expr& size : symbols_of(std::span(&difference, 1))) {
      for (const Expr& other : {size - difference, size + difference}) {
        if (!other.is_symbol() && !other.as_integer()) continue;
        Expr follower = leader_of(size);
        Expr leader = leader_of(other);
        if (follower.as_integer()) std::swap(follower, leader);
        if (!follower.as_integer() && !follower.same_as(leader)) leaders_.emplace(follower.node(), leader);
      }
    }
  }

  std::unordered_map<const ExprNode*, Expr> leaders_;
};

std::vector<ValueInfo> infos_of(const std::vector<Port>& ports) {
  std::vector<ValueInfo> infos(ports.size());
  std::ranges::transform(ports, infos.begin(), info_of);
  return infos;
}

/// Fills in each input's `needed_shape` from the checks in `main`, whose parameters the inputs are.
std::vector<ValueInfo> with_needed_shapes(std::vector<ValueInfo> inputs, const Term& module) {
  if (!module || inputs.empty()) return inputs;
  const Term& main = as_module(module).functions.at("main");
  EqualSizes sizes;
  for (const Let* block : blocks_in(main)) {
    for (const Binding& binding : block->bindings) {
      if (const auto check = match<Check>(binding.value.as<Call>())) sizes.learn(check->condition);
    }
  }
  std::unordered_map<const ExprNode*, std::size_t> numbers;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const TensorType* type = as_tensor(main.as<Function>()->params[i].as<Var>()->type);
    for (const Expr& size : type != nullptr ? type->shape : Shape()) {
      const Expr leader = sizes.leader_of(size.defined() ? size : symbol("any"));
      const std::size_t number = numbers.try_emplace(leader.node(), numbers.size()).first->second;
      inputs[i].needed_shape.push_back(leader.as_integer() ? Dimension(leader.payload()) : std::to_string(number));
    }
  }
  return inputs;
}

}  // namespace

Signature signature_of(const ImportedModel& model) {
  return {.inputs = with_needed_shapes(infos_of(model.inputs), model.module),
          .outputs = infos_of(model.outputs),
          .overridable = infos_of(model.overridable),
          .metadata = model.metadata,
          .warnings = model.warnings};
}

}  // namespace isomorph
