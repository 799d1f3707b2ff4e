#include <fmt/core.h>

#include "ir/node_list.h"
#include "ir/structural.h"
#include "ir/text/spelling.h"
#include "ir/traverse.h"
#include "ir/verify.h"
#include "language/blocks.h"
#include "language/passes.h"
#include "language/typing/checker.h"
#include "language/typing/sequence.h"

namespace isomorph {
namespace {

/// Whether `alias` only gives other names to the symbols that `source` reads.
bool only_renames(const Binding& alias, const Binding& source) {
  if (alias.symbols.size() != source.symbols.size()) return false;
  Substitution names;
  for (std::size_t i = 0; i < alias.symbols.size(); ++i) names.emplace_back(source.symbols[i], alias.symbols[i]);
  return same_type(substitute(source.var.as<Var>()->type, {}, names), alias.var.as<Var>()->type);
}

/// Whether a call that was normalised before already has its check in front of it.
bool repeats_check(const std::vector<Binding>& expansion, const std::vector<Binding>& earlier) {
  return expansion.size() == 2 && has_effect(expansion[0].value) && !earlier.empty() &&
         structural_equal(expansion[0].value, earlier.back().value);
}

}  // namespace

Term normalize(const Term& module) {
  const Sequenced sequenced = sequence(module);
  Term result = Checker(sequenced.module).elaborate();
  // Inference can carry a symbol out of its scope, as through a reference.
  verify(result, Form::normal);
  return result;
}

Term Checker::elaborate() {
  Module result = module_;
  try {
    for (const auto& [name, function] : module_.functions) {
      solver_.place = {&name};
      result.functions[name] =
          typed_function(*function.as<Function>(), signatures_.at(name).as<FuncType>()->result).run();
    }
  } catch (const Error& error) {
    throw error.at(describe_place());
  }
  return result;
}

Term Checker::typed(const Term& atom) {
  // An alias that changes nothing is no variable of the result.
  Term source = atom;
  while (is<Var>(source) && !vars_.at(source).typed && is_transparent(vars_.at(source)))
    source = vars_.at(source).aliased;
  if (is<Var>(source)) {
    Facts& facts = vars_.at(source);
    if (!facts.typed) facts.typed = Var{source.as<Var>()->name, solver_.resolve(facts.type)};
    if (is<Var>(facts.typed) && has_unknown_size(facts.typed.as<Var>()->type)) {
      ill_typed(fmt::format("the sizes of {}: {} are found to vary only after it is used",
                            in_quotes(source.as<Var>()->name), solver_.show(facts.type)),
                "annotate it with that type");
    }
    source = facts.typed;
  }
  if (is<Var>(atom)) vars_.at(atom).typed = source;
  return source;
}

bool Checker::is_transparent(const Facts& facts) {
  return facts.aliased && facts.symbols.empty() &&
         same_type(solver_.resolve(facts.type), solver_.resolve(type_of(facts.aliased)));
}

bool Checker::is_sole_use(const Term& atom) const {
  return is<Var>(atom) && !vars_.at(atom).aliased && vars_.at(atom).uses == 1;
}

Recursion<Term> Checker::typed_function(const Function& source, Type result) {
  Function function = source;
  for (Term& param : function.params) param = typed(param);
  function.result_type = solver_.resolve(result);
  function.body = co_await typed_block(source.body, std::vector<Binding>());
  function.attrs =
      map_attribute_terms(function.attrs, [&](const Term& term) { return vars_.contains(term) ? typed(term) : term; });
  co_return std::move(function);
}

Recursion<Term> Checker::typed_block(const Term& block, std::vector<Binding> bindings) {
  for (const Binding& source : block.as<Let>()->bindings) {
    Facts& facts = vars_.at(source.var);
    if (is_transparent(facts)) {
      typed(source.var);
      continue;
    }
    Binding binding{
        .var = typed(source.var), .symbols = facts.symbols, .checked = facts.checked || !facts.symbols.empty()};
    if (!facts.expansion.empty()) {
      if (!repeats_check(facts.expansion, bindings))
        bindings.insert(bindings.end(), facts.expansion.begin(), facts.expansion.end() - 1);
      binding.value = facts.expansion.back().value;
    } else if (facts.aliased) {
      binding.value = typed(source.value);
      if (!bindings.empty() && bindings.back().var == binding.value && is_sole_use(source.value) &&
          only_renames(binding, bindings.back())) {
        binding.value = std::move(bindings.back().value);
        bindings.pop_back();
      }
    } else {
      binding.value = co_await typed_value(source);
    }
    bindings.push_back(std::move(binding));
  }
  co_return Let{std::move(bindings), typed(block.as<Let>()->body)};
}

Recursion<Term> Checker::typed_value(const Binding& binding) {
  if (const auto* function = binding.value.as<Function>()) {
    co_return co_await typed_function(*function, vars_.at(binding.var).function_result);
  }
  if (is<Match>(binding.value)) {
    Match match = *binding.value.as<Match>();
    match.value = typed(match.value);
    for (Clause& clause : match.clauses) {
      std::vector<Binding> checks;
      clause.pattern = typed_pattern(clause.pattern, checks);
      clause.body = co_await typed_block(clause.body, std::move(checks));
    }
    co_return std::move(match);
  }
  std::vector<Term> children = children_of(binding.value);
  for (Term& child : children) {
    if (is<Var>(child)) child = typed(child);
    if (is<Let>(child)) child = co_await typed_block(child, std::vector<Binding>());
  }
  Term value = with_children(binding.value, children);
  if (!is<Call>(value)) co_return std::move(value);
  Call call = *value.as<Call>();
  for (Type& arg : call.type_args) arg = solver_.resolve(arg);
  co_return std::move(call);
}

/// Patterns read no sizes, so a variable that needs some takes its value through a checked binding.
Term Checker::typed_pattern(const Term& pattern, std::vector<Binding>& checks) {
  return map_terms(pattern, [&](const Term& part) -> Term {
    if (!is<Var>(part)) return part;
    const std::vector<Expr>& symbols = vars_.at(part).symbols;
    if (symbols.empty()) return typed(part);
    checks.push_back({typed(part), Var{.type = ObjectType{}}, symbols, true});
    return checks.back().value;
  });
}

}  // namespace isomorph
