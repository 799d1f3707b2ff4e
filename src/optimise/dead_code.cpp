#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "expr/analysis.h"
#include "ir/dimensions.h"
#include "ir/node_list.h"
#include "ir/term_table.h"
#include "ir/traverse.h"
#include "language/blocks.h"
#include "optimise/passes.h"
#include "support/interrupt.h"

namespace isomorph {
namespace {

/// Whether a checked binding of an atom does more than name the atom's dimensions. Any other checked binding reads
/// sizes that its value's type rule left open, and cannot fail.
bool check_may_fail(const Binding& binding) {
  if (!binding.checked || !is<Var, Constant>(binding.value)) return false;
  const Type actual = Value(binding.value).type();
  const Type& declared = binding.var.as<Var>()->type;
  if (const auto* index = declared.as<IndexType>(); index != nullptr && as_tensor(actual) != nullptr) {
    return binding.symbols.empty() || !index->value.same_as(binding.symbols.front()) ||
           !same_type(*as_tensor(actual), *as_tensor(declared));
  }
  std::vector<Expr> given;
  map_readable_dimensions(actual, [&](const Expr& dimension) { return given.emplace_back(dimension); });
  std::vector<Expr> unbound = binding.symbols;
  std::size_t position = 0;
  const Type named = map_readable_dimensions(declared, [&](const Expr& dimension) {
    const bool binds = std::erase_if(unbound, [&](const Expr& symbol) { return symbol.same_as(dimension); }) > 0;
    return ++position <= given.size() && binds ? given[position - 1] : dimension;
  });
  return !same_type(named, actual);
}

/// The dimensions that a value mentions outside its operands and blocks.
void collect_own_dimensions(const Term& value, std::vector<Expr>& dimensions) {
  const auto of_variable = [&](const Term& term) {
    if (const auto* var = term.as<Var>()) collect_dimensions(var->type, dimensions);
  };
  if (const auto* call = value.as<Call>()) {
    collect_dimensions(call->attrs, dimensions);
    for (const Type& type : call->type_args) collect_dimensions(type, dimensions);
  } else if (const auto* closure = value.as<Closure>()) {
    dimensions.insert(dimensions.end(), closure->sizes.begin(), closure->sizes.end());
  } else if (const auto* loop = value.as<Loop>()) {
    std::ranges::for_each(loop->carried, of_variable);
  } else if (const auto* function = value.as<Function>()) {
    std::ranges::for_each(function->params, of_variable);
    collect_dimensions(function->attrs, dimensions);
  } else if (const auto* match = value.as<Match>()) {
    for (const Clause& clause : match->clauses) post_order_visit(clause.pattern, of_variable);
  }
}

class Sweeper {
 public:
  explicit Sweeper(const Term& function) {
    const std::vector<const Let*> blocks = blocks_in(function);
    for (const Let* block : std::views::reverse(blocks)) {
      if (std::ranges::any_of(block->bindings, [&](const Binding& binding) { return must_run(binding); })) {
        blocks_that_must_run_.insert(block);
      }
    }
  }

  Recursion<Term> sweep_value(const Term& value) {
    Parts parts = parts_of(value);
    used_.insert(parts.operands.begin(), parts.operands.end());
    if (parts.blocks.empty()) co_return value;
    for (Term& block : parts.blocks) block = co_await sweep_block(*block.as<Let>());
    co_return with_parts(value, parts);
  }

 private:
  bool must_run(const Binding& binding) const {
    if (has_effect(binding.value) || check_may_fail(binding)) return true;
    return is<If, Loop, Match>(binding.value) &&
           std::ranges::any_of(parts_of(binding.value).blocks,
                               [&](const Term& block) { return blocks_that_must_run_.contains(block.as<Let>()); });
  }

  bool is_needed(const Binding& binding) const {
    return used_.contains(binding.var) || must_run(binding) ||
           std::ranges::any_of(binding.symbols,
                               [&](const Expr& symbol) { return used_symbols_.contains(symbol.node()); });
  }

  void use_symbols_of(const Binding& binding) {
    std::vector<Expr> dimensions;
    collect_dimensions(binding.var.as<Var>()->type, dimensions);
    collect_own_dimensions(binding.value, dimensions);
    for (const Expr& symbol : symbols_of(dimensions)) used_symbols_.insert(symbol.node());
  }

  Recursion<Term> sweep_block(const Let& block) {
    used_.insert(block.body);
    Let kept{.body = block.body};
    for (const Binding& binding : std::views::reverse(block.bindings)) {
      check_interrupt();
      if (!is_needed(binding)) continue;
      use_symbols_of(binding);
      Term value = co_await sweep_value(binding.value);
      kept.bindings.push_back({binding.var, std::move(value), binding.symbols, binding.checked});
    }
    std::ranges::reverse(kept.bindings);
    co_return std::move(kept);
  }

  std::unordered_set<const Let*> blocks_that_must_run_;
  TermSet used_;
  std::unordered_set<const ExprNode*> used_symbols_;
};

}  // namespace

Term remove_dead_code(const Term& module) {
  return map_functions(module, [](const Term& function) { return Sweeper(function).sweep_value(function).run(); });
}

}  // namespace isomorph
