#include "bytecode/input_checks.h"

#include <algorithm>
#include <deque>
#include <unordered_set>

#include "bytecode/scalar_compiler.h"
#include "ir/adt.h"
#include "ir/term_table.h"
#include "ops/primitives/check.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/movement.h"

namespace isomorph {
namespace {

class CheckCollector {
 public:
  explicit CheckCollector(const Function& main) {
    std::int32_t slot = 0;
    for (const Term& parameter : main.params) {
      const auto* tensor = parameter.as<Var>()->type.as<TensorType>();
      for (const Expr& size : tensor != nullptr ? tensor->shape : Shape()) {
        if (size.defined() && size.is_symbol()) slots_.emplace(size.node(), slot);
        ++slot;
      }
      if (tensor == nullptr || tensor->dtype != DType::boolean) continue;
      const Expr& element = elements_.emplace_back(symbol("flag"));
      slots_.emplace(element.node(), slot++);
      if (std::ranges::all_of(tensor->shape, [](const Expr& size) { return size.defined() && size.is(1); }))
        flags_.emplace(parameter, element != 0);
    }
    pending_.emplace_back(main.body, boolean(true));
  }

  vm::Calculation collect() {
    for (; !pending_.empty(); pending_.pop_front()) {
      const auto& [block, is_reached] = pending_.front();
      for (const Binding& binding : block.as<Let>()->bindings) visit(binding, is_reached);
    }
    return {scalars_.program(), std::move(assertions_)};
  }

 private:
  void visit(const Binding& binding, const Expr& is_reached) {
    const auto* call = binding.value.as<Call>();
    if (const auto* branch = binding.value.as<If>()) {
      const auto taken = flags_.find(branch->condition);
      if (taken == flags_.end()) return;
      pending_.emplace_back(branch->then_branch, is_reached && taken->second);
      pending_.emplace_back(branch->else_branch, is_reached && !taken->second);
    } else if (const auto* loop = binding.value.as<Loop>()) {
      const Term& starts = loop->initial.front();
      if (const auto* fixed = starts.as<Constant>()) flags_.emplace(starts, boolean(fixed->tensor.integer_at(0) != 0));
      if (flags_.contains(starts)) pending_.emplace_back(loop->body, is_reached && flags_.at(starts));
    } else if (match<Reshape>(call) && flags_.contains(call->args[0])) {
      flags_.emplace(binding.var, Expr(flags_.at(call->args[0])));
    } else if (const auto known = match<Dims>(call)) {
      if (known->dtype == DType::boolean && known->values.size() == 1 && is_of_inputs(known->values))
        flags_.emplace(binding.var, known->values[0] != 0);
    } else if (const auto check = match<Check>(call)) {
      if (!is_of_inputs({&check->condition, 1}) || !is_of_inputs(check->sizes)) return;
      const vm::Scalar condition = scalars_.value(!is_reached || check->condition);
      if (!conditions_.insert(condition).second) return;
      assertions_.push_back({condition, false, check->message, scalars_.values(check->sizes), call->origin});
    }
  }

  /// Remembers each node, as a size may be as deep as the graph.
  bool is_of_inputs(std::span<const Expr> sizes) {
    for (std::vector<Expr> stack(sizes.begin(), sizes.end()); !stack.empty();) {
      const Expr top = stack.back();
      const std::size_t height = stack.size();
      bool holds = top.op() != Op::variable || slots_.contains(top.node());
      for (const Expr& operand : top.operands()) {
        const auto found = of_inputs_.find(operand.node());
        if (found == of_inputs_.end()) stack.push_back(operand);
        holds = holds && found != of_inputs_.end() && found->second;
      }
      if (stack.size() > height) continue;
      of_inputs_.emplace(top.node(), holds);
      stack.pop_back();
    }
    return std::ranges::all_of(sizes, [&](const Expr& size) { return of_inputs_.at(size.node()); });
  }

  SymbolSlots slots_;
  ScalarCompiler scalars_{slots_};
  std::deque<std::pair<Term, Expr>> pending_;  ///< Blocks, each with when it runs.
  std::vector<Expr> elements_;                 ///< Of the parameters that are bools.
  TermMap<Expr> flags_;
  std::unordered_map<const ExprNode*, bool> of_inputs_;
  std::unordered_set<vm::Scalar> conditions_;
  std::vector<vm::Assertion> assertions_;
};

}  // namespace

vm::Calculation compile_input_checks(const Term& module) {
  return CheckCollector(*as_module(module).functions.at("main").as<Function>()).collect();
}

vm::Calculation refusing_input_checks(std::string message) {
  return {{{vm::ScalarOp::constant, DType::boolean, 0}}, {{0, false, std::move(message)}}};
}

}  // namespace isomorph
