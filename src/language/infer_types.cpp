#include <algorithm>

#include "ir/dimensions.h"
#include "ir/node_list.h"
#include "ir/traverse.h"
#include "language/blocks.h"
#include "language/passes.h"
#include "language/typing/checker.h"
#include "language/typing/sequence.h"

namespace isomorph {
namespace {

/// The types of a module's variables and functions, in its own symbols and type variables.
class Inference {
 public:
  explicit Inference(const Term& module) : sequenced_(sequence(module)), checker_(sequenced_.module) {
    for (const auto& [own, source] : sequenced_.source_symbols) source_symbols_.emplace(own.node(), source);
    for (const auto& [source, var] : sequenced_.sources) record(source, checker_.type_of_var(var));
    for (const auto& [name, function] : as_module(module).functions) record(function, checker_.type_of_global(name));
  }

  /// Empty for a term that has different types in different places.
  Type type_of(const Term& source) const {
    const auto found = types_.find(source);
    return found != types_.end() ? found->second : Type();
  }

 private:
  void record(const Term& source, const Type& type) {
    std::vector<Expr> dimensions;
    collect_dimensions(type, dimensions);
    Substitution sizes;
    for (const Expr& symbol : symbols_of(dimensions)) sizes.emplace_back(symbol, source_symbols_[symbol.node()]);
    const Type own = substitute(type, sequenced_.source_types, sizes);
    const auto [entry, is_new] = types_.try_emplace(source, own);
    if (!is_new && !same_type(entry->second, own)) entry->second = {};
  }

  Sequenced sequenced_;
  Checker checker_;
  std::unordered_map<const ExprNode*, Expr> source_symbols_;
  std::unordered_map<Term, Type> types_;
};

bool is_incomplete(const Type& annotation) {
  bool found = !annotation;
  post_order_visit(annotation, [&](const Type& part) { found = found || is<IncompleteType>(part); });
  return found;
}

}  // namespace

Term infer_types(const Term& module) {
  const Inference inference(module);
  std::unordered_map<Term, Term> annotated;
  const auto replace = [&](const Term& term) { return annotated.contains(term) ? annotated.at(term) : term; };
  post_order_visit(module, [&](const Term& source) {
    std::vector<Term> children = children_of(source);
    std::ranges::transform(children, children.begin(), replace);
    Term term = with_children(source, children);
    const Type type = inference.type_of(source);
    if (const auto* var = term.as<Var>(); var != nullptr && type && is_incomplete(var->type)) {
      term = Var{var->name, type};
    } else if (is<Function>(term)) {
      Function function = *term.as<Function>();
      if (is<FuncType>(type) && is_incomplete(function.result_type)) function.result_type = type.as<FuncType>()->result;
      function.attrs = map_attribute_terms(function.attrs, replace);
      term = std::move(function);
    }
    annotated.emplace(source, std::move(term));
  });
  return annotated.at(module);
}

Type infer_type(const Term& expression, const Term& module) {
  FreeVariables free = free_variables(expression);
  std::erase_if(free.type_vars, is<IncompleteType>);
  const Term wrapper =
      Function{.params = free.vars, .body = expression, .type_params = free.type_vars, .symbols = free.symbols};
  Module whole = module ? as_module(module) : Module{};
  whole.functions.insert_or_assign("(expression)", wrapper);
  return Inference(whole).type_of(wrapper).as<FuncType>()->result;
}

}  // namespace isomorph
