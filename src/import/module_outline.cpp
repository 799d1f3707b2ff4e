#include "import/module_outline.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "ir/node_list.h"
#include "ir/text.h"
#include "ir/traverse.h"
#include "ops/primitives/check.h"
#include "support/bad_option.h"

namespace isomorph {
namespace {

/// A call without an origin gets this one. A check has a message of its own.
Term labelled(const Term& value, const std::string& origin) {
  const auto label = [&](const Term& term) -> Term {
    const auto* call = term.as<Call>();
    if (call == nullptr || !call->origin.empty() || match<Check>(call)) return term;
    return Call{call->callee, call->args, call->attrs, call->type_args, origin};
  };
  return is<Call>(value) ? label(value) : map_terms(value, label);
}

/// Whether the interpreter and the compiled model must hold the same bytes for it.
bool is_comparable(const Type& type) {
  return is<TupleType>(type) ? std::ranges::all_of(type.as<TupleType>()->fields, is_comparable)
                             : is<TensorType, IndexType, SequenceType, MapType>(type);
}

bool has_main(const ImportedModel& model) { return model.module.as<Module>()->functions.contains("main"); }

/// `main`, with a name for each value.
struct NamedMain {
  explicit NamedMain(const ImportedModel& model)
      : module(*model.module.as<Module>()),
        main(*module.functions.at("main").as<Function>()),
        bindings(main.body.as<Let>()->bindings) {
    for (std::size_t i = 0; i < main.params.size(); ++i) add_name(model.inputs[i].name, main.params[i]);
    const Term& result = main.body.as<Let>()->body;
    const bool ends_in_result = !bindings.empty() && bindings.back().var == result;
    const Tuple* tuple = ends_in_result ? bindings.back().value.as<Tuple>() : nullptr;
    for (std::int64_t i = 0; const Port& output : model.outputs) {
      Term atom = tuple != nullptr ? tuple->fields[i] : result;
      if (tuple == nullptr && is<TupleType>(Value(result).type()))
        atom = bindings.emplace_back(Binding{Var{output.name, output.type}, TupleGetItem{result, i}}).var;
      if (results.emplace(output.name, atom).first->second != atom) {
        fail({.code = ErrorCode::invalid_model,
              .cause = fmt::format("two different outputs are named \"{}\"", output.name),
              .remedy = "give each its own name in output_names"});
      }
      add_name(output.name, atom);
      ++i;
    }
    for (std::size_t i = 0; i < bindings.size(); ++i) {
      const std::string& own = bindings[i].var.as<Var>()->name;
      if (!own.empty()) add_name(own, bindings[i].var);
      for (std::string name = fmt::format("%{}", i); !names.contains(bindings[i].var); name += '\'')
        add_name(name, bindings[i].var);
    }
  }

  void add_name(const std::string& name, const Term& atom) {
    if (atoms.emplace(name, atom).second) names[atom].push_back(name);
  }

  /// Such as `add "y"`.
  std::string describe(const Binding& binding) const {
    const auto* call = binding.value.as<Call>();
    if (call != nullptr && !call->origin.empty()) return call->origin;
    const bool is_operator = call != nullptr && call->op() != nullptr;
    return fmt::format("{} \"{}\"", is_operator ? call->op()->name : binding.value.node()->kind->name,
                       names.at(binding.var).back());
  }

  /// The module with a `main` that runs `body`, and returns the values of those names.
  Term returning(const std::vector<std::string>& outputs, Function function, std::vector<Binding> body) const {
    Tuple result;
    TupleType type;
    Attr::List listed;
    for (const std::string& name : outputs) {
      if (!atoms.contains(name)) {
        bad_option(fmt::format("outputs names \"{}\", which is no value of the model", name),
                   "name an output, or a variable that main binds outside its branches, loops and functions");
      }
      type.fields.push_back(Value(result.fields.emplace_back(atoms.at(name))).type());
      listed.push_back({name});
    }
    const Term var = body.emplace_back(Binding{Var{.type = type}, std::move(result)}).var;
    function.body = Let{std::move(body), var};
    function.result_type = {};
    function.attrs = {{"output_names", {std::move(listed)}}};
    return with_main(std::move(function));
  }

  Term with_main(Function function) const {
    Module changed = module;
    changed.functions["main"] = std::move(function);
    return changed;
  }

  Module module;
  Function main;
  std::vector<Binding> bindings;  ///< Those of `main`, then any that take its result apart.
  std::unordered_map<std::string, Term> atoms;
  std::unordered_map<std::string, Term> results;  ///< By the outputs' names, which inputs may have too.
  std::unordered_map<Term, std::vector<std::string>> names;
};

std::string write_excerpt(const NamedMain& named, const Excerpt& excerpt) {
  Function function;
  std::vector<Binding> body;
  std::unordered_map<Term, Term> params;
  for (const ExcerptPort& input : excerpt.inputs) {
    const Term& var = named.atoms.at(input.info.name);
    function.params.push_back(params[var] = Var{input.info.name, var.as<Var>()->type});
  }
  for (std::size_t i = 0; i < named.bindings.size(); ++i) {
    const Binding& binding = named.bindings[i];
    const auto constant = excerpt.constants.find(named.names.at(binding.var).back());
    if (std::ranges::binary_search(excerpt.nodes, i)) {
      body.push_back(binding);
    } else if (constant != excerpt.constants.end()) {
      body.push_back({binding.var, Constant{constant->second}, binding.symbols, true});
    }
  }
  std::vector<std::string> outputs;
  for (const ExcerptPort& output : excerpt.outputs) outputs.push_back(output.info.name);
  const Term unbound = named.returning(outputs, function, std::move(body)).as<Module>()->functions.at("main");
  function =
      *map_terms(unbound, [&](const Term& term) { return params.contains(term) ? params[term] : term; }).as<Function>();
  function.symbols = free_variables(function).symbols;
  return print(named.with_main(std::move(function)));
}

}  // namespace

void label_nodes_and_choose_outputs(ImportedModel& model, const std::vector<std::string>& outputs) {
  if (!has_main(model)) return;
  NamedMain named(model);
  for (Binding& binding : named.bindings) binding.value = labelled(binding.value, named.describe(binding));
  if (outputs.empty()) {
    const Let& body = *named.main.body.as<Let>();
    named.bindings.resize(body.bindings.size());
    named.main.body = Let{std::move(named.bindings), body.body};
    model.module = named.with_main(named.main);
  } else {
    for (const auto& [name, atom] : named.results) named.atoms[name] = atom;
    model.module = named.returning(outputs, named.main, named.bindings);
    model.outputs = model_of(model.module).outputs;
  }
}

Outline outline_of_module(const ImportedModel& model) {
  if (!has_main(model)) return {};
  const auto named = std::make_shared<const NamedMain>(model);
  Outline outline{.write = [named](const Excerpt& excerpt) { return write_excerpt(*named, excerpt); }};
  // Whoever uses a symbol reads the variable from which it is bound, so that an excerpt can bind it too.
  std::unordered_map<const ExprNode*, Term> binders;
  for (const Term& param : std::views::reverse(named->main.params)) {
    const TensorType* tensor = as_tensor(param.as<Var>()->type);
    for (const Expr& size : tensor != nullptr ? tensor->shape : Shape()) binders[size.node()] = param;
  }
  // Whoever uses a reference reads the nodes that may have written it.
  std::unordered_map<Term, std::vector<Term>> writers;
  for (const Binding& binding : named->bindings) {
    Outline::Node& node =
        outline.nodes.emplace_back(Outline::Node{.description = named->describe(binding),
                                                 .writes = named->names.at(binding.var),
                                                 .is_internal = !is_comparable(binding.var.as<Var>()->type)});
    FreeVariables used = free_variables(Let{{binding}, binding.var});
    for (const Term& var : std::vector(used.vars)) {
      if (!is<RefType>(var.as<Var>()->type)) continue;
      std::ranges::copy(writers[var], std::back_inserter(used.vars));
      if (!is<RefRead>(binding.value)) writers[var].push_back(binding.var);
    }
    for (const Expr& symbol : used.symbols) {
      if (binders.contains(symbol.node())) used.vars.push_back(binders[symbol.node()]);
    }
    for (const Term& var : used.vars) {
      // A parameter is fed under its first name.
      const std::vector<std::string>& names = named->names.at(var);
      node.reads.push_back(std::ranges::count(named->main.params, var) > 0 ? names.front() : names.back());
    }
    for (const Expr& symbol : binding.symbols) binders[symbol.node()] = binding.var;
    post_order_visit(binding.value, [&](const Term& term) {
      if (is<Call>(term) && !term.as<Call>()->origin.empty()) node.inner.push_back(term.as<Call>()->origin);
    });
  }
  return outline;
}

}  // namespace isomorph
