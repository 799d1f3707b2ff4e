#include <fmt/core.h>

#include "ir/node_list.h"
#include "ir/structural.h"
#include "ir/traverse.h"
#include "language/blocks.h"
#include "language/passes.h"

namespace isomorph {
namespace {

template <class T>
void prepend(std::vector<T>& items, const std::vector<T>& front) {
  items.insert(items.begin(), front.begin(), front.end());
}

/// Inner functions are lifted first, so each one that `simplify` sees has no other inside it.
class Lifter final : public BlockRebuilder {
 public:
  explicit Lifter(const Module& module) : module_(module) {}

  std::map<std::string, Term> lifted;

 private:
  std::optional<Value> simplify(Binding& binding) override {
    if (!is<Function>(binding.value)) return std::nullopt;
    const Term& self = binding.var;
    FreeVariables free = free_variables(binding.value);
    const bool is_recursive = std::erase(free.vars, self) > 0;
    Function function = *binding.value.as<Function>();
    prepend(function.type_params, free.type_vars);
    prepend(function.symbols, free.symbols);
    prepend(function.params, free.vars);
    std::vector<Term> sizes;
    for (const Expr& symbol : free.symbols) sizes.emplace_back(Var{symbol.name(), IndexType{symbol}});
    prepend(function.params, sizes);

    const auto with_name = [&](std::string name) {
      Function named = function;
      Let body = *function.body.as<Let>();
      if (is_recursive) prepend(body.bindings, {{self, Closure{GlobalVar{std::move(name)}, free.symbols, free.vars}}});
      named.body = std::move(body);
      return Term(std::move(named));
    };
    // The name depends on the function, which cannot yet mention it.
    const auto [entry, is_new] = names_.try_emplace(StructuralKey(with_name(free_name("lifted"))));
    if (is_new) {
      entry->second = free_name("lifted_" + entry->first.digest().hex().substr(0, 16));
      lifted.emplace(entry->second, with_name(entry->second));
    }
    binding.value = Closure{GlobalVar{entry->second}, free.symbols, free.vars};
    return std::nullopt;
  }

  std::string free_name(const std::string& wanted) const {
    std::string name = wanted;
    for (int suffix = 1; module_.functions.contains(name) || lifted.contains(name); ++suffix)
      name = fmt::format("{}_{}", wanted, suffix);
    return name;
  }

  const Module& module_;
  std::unordered_map<StructuralKey, std::string> names_;
};

}  // namespace

Term lift_lambdas(const Term& module) {
  Lifter lifter(as_module(module));
  Module result = as_module(map_functions(module, [&](const Term& function) { return lifter.rebuild(function); }));
  result.functions.merge(lifter.lifted);
  return result;
}

}  // namespace isomorph
