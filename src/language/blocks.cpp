#include "language/blocks.h"

#include <algorithm>

#include "ir/node_list.h"
#include "ir/rewrite_log.h"
#include "ir/structural.h"
#include "ir/traverse.h"
#include "support/interrupt.h"
#include "support/limits.h"

namespace isomorph {
namespace {

bool is_atom(const Term& term) { return is<Var, Constant>(term); }

/// How many of a value's leading children may be operands; the variables after them are bound by it.
std::size_t operand_limit(const Term& value) {
  if (const auto* loop = value.as<Loop>()) return loop->initial.size();
  return is<Function>(value) ? 0 : SIZE_MAX;
}

const Let& as_block(const Term& term) {
  ensure(is<Let>(term), "a pass got a module that is not in normal form");
  return *term.as<Let>();
}

/// Visits each operand of the block's own bindings, and its result.
void for_each_use(const Let& block, const auto& visit) {
  for (const Binding& binding : block.bindings) std::ranges::for_each(parts_of(binding.value).operands, visit);
  visit(block.body);
}

}  // namespace

Parts parts_of(const Term& value) {
  if (is_atom(value)) return {.operands = {value}};
  Parts parts;
  for (std::size_t position = 0; Term& child : children_of(value)) {
    if (position++ < operand_limit(value) && is_atom(child)) {
      parts.operands.push_back(std::move(child));
    } else if (is<Let>(child)) {
      parts.blocks.push_back(std::move(child));
    }
  }
  return parts;
}

Term with_parts(const Term& value, const Parts& parts) {
  if (is_atom(value)) return parts.operands.front();
  std::vector<Term> children = children_of(value);
  auto operand = parts.operands.begin();
  auto block = parts.blocks.begin();
  for (Term& child : children) {
    if (operand != parts.operands.end() && is_atom(child)) {
      child = *operand++;
    } else if (is<Let>(child)) {
      child = *block++;
    }
  }
  return with_children(value, children);
}

std::vector<const Let*> blocks_in(const Term& function) {
  std::vector<const Let*> blocks{&as_block(function.as<Function>()->body)};
  for (std::size_t next = 0; next < blocks.size(); ++next) {
    for (const Binding& binding : blocks[next]->bindings) {
      if (is<Call>(binding.value)) continue;
      for (const Term& block : parts_of(binding.value).blocks) blocks.push_back(&as_block(block));
    }
  }
  return blocks;
}

UseCounts::UseCounts(const Term& function) {
  for (const Let* block : blocks_in(function)) for_each_use(*block, [&](const Term& atom) { ++(*this)[atom]; });
}

void for_each_block(const Term& module, const std::function<void(const Let&)>& visit) {
  for (const auto& [name, function] : as_module(module).functions) {
    for (const Let* block : blocks_in(function)) visit(*block);
  }
}

bool any_call(const Term& module, const std::function<bool(const Call&)>& holds) {
  bool found = false;
  for_each_block(module, [&](const Let& block) {
    found = found || std::ranges::any_of(block.bindings, [&](const Binding& binding) {
              const auto* call = binding.value.as<Call>();
              return call != nullptr && call->op() != nullptr && holds(*call);
            });
  });
  return found;
}

void for_each_constant(const Term& module, const std::function<void(const Term&)>& visit) {
  const auto visit_constant = [&](const Term& atom) {
    if (is<Constant>(atom)) visit(atom);
  };
  for_each_block(module, [&](const Let& block) { for_each_use(block, visit_constant); });
}

Term limit_nesting(const Term& module) {
  std::vector<std::pair<Term, int>> pending;
  for (const auto& [name, function] : as_module(module).functions) pending.emplace_back(function, 0);
  while (!pending.empty()) {
    const auto [value, depth] = std::move(pending.back());
    pending.pop_back();
    for (const Term& block : parts_of(value).blocks) {
      limits::block_depth.check(depth + 1);
      for (const Binding& binding : as_block(block).bindings) {
        if (!is<Call>(binding.value)) pending.emplace_back(binding.value, depth + 1);
      }
    }
  }
  return module;
}

Term map_functions(const Term& module, const std::function<Term(const Term&)>& transform) {
  Module result = as_module(module);
  for (auto& [name, function] : result.functions) {
    ensure(is<Function>(function), "a module holds something other than a function");
    function = transform(function);
  }
  return result;
}

bool has_effect(const Term& value) {
  if (const auto* call = value.as<Call>())
    return call->op() != nullptr ? call->op()->has_effect : !is<Constructor>(call->callee);
  if (const auto* match = value.as<Match>()) return !match->complete;
  return is<RefWrite>(value);
}

bool same_type(const Type& a, const Type& b) {
  const auto* left = a.as<TensorType>();
  const auto* right = b.as<TensorType>();
  if (left != nullptr && right != nullptr) return left->dtype == right->dtype && same(left->shape, right->shape);
  return a == b || structural_equal(a, b);
}

Term BlockRebuilder::rebuild(const Term& function, const Builder::Folder& folder) {
  folder_ = folder;
  replacements_.clear();
  return rebuild_value(function).run();
}

Term BlockRebuilder::operand(const Term& atom) {
  const auto found = replacements_.find(atom);
  return found != replacements_.end() ? found->second : atom;
}

Recursion<Term> BlockRebuilder::rebuild_value(const Term& value) {
  Parts parts = parts_of(value);
  for (Term& atom : parts.operands) atom = operand(atom);
  for (Term& block : parts.blocks) {
    Builder builder(folder_);
    on_block_start();
    const Value result = co_await emit_block(block);
    on_block_end();
    block = builder.finish(result);
  }
  co_return with_parts(value, parts);
}

Recursion<Value> BlockRebuilder::emit_block(const Term& block) {
  for (Binding binding : as_block(block).bindings) {
    check_interrupt();
    const auto* branch = folder_ ? binding.value.as<If>() : nullptr;
    const Term condition = branch != nullptr ? operand(branch->condition) : Term();
    std::optional<Value> replacement;
    if (const auto* decided = condition.as<Constant>(); decided != nullptr && may_rewrite<"fold-branch">()) {
      const Term& taken = decided->tensor.integer_at(0) != 0 ? branch->then_branch : branch->else_branch;
      replacement = co_await emit_block(taken);
    } else {
      binding.value = co_await rebuild_value(binding.value);
      replacement = simplify(binding);
    }
    keep_or_replace(std::move(binding), replacement);
  }
  co_return Value(operand(as_block(block).body));
}

void BlockRebuilder::keep_or_replace(Binding binding, const std::optional<Value>& replacement) {
  if (replacement) {
    if (binding.symbols.empty() && same_type(binding.var.as<Var>()->type, replacement->type())) {
      on_replaced(binding.var, replacement->term());
      replacements_.emplace(std::move(binding.var), replacement->term());
      return;
    }
    // Later types speak of this variable's dimensions, so it stays.
    binding.value = replacement->term();
    binding.checked = binding.checked || as_tensor(binding.var.as<Var>()->type) != nullptr;
  }
  Builder::current().append(std::move(binding));
}

}  // namespace isomorph
