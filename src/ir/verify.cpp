#include "ir/verify.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/dimensions.h"
#include "ir/node_list.h"
#include "ir/op.h"
#include "ir/text/spelling.h"
#include "ir/traverse.h"

namespace isomorph {
namespace {

void require(bool holds, std::string_view fault, std::string_view remedy = "run the pass `normalize` first") {
  if (!holds) fail({.code = ErrorCode::invalid_model, .cause = std::string(fault), .remedy = std::string(remedy)});
}

void require_closed(const Term& definition) {
  const FreeVariables free = free_variables(definition);
  const auto refuse = [](std::string_view sort, const std::string& name, std::string_view remedy) {
    require(false, fmt::format("the {} {} is used outside any scope that binds it", sort, in_quotes(name)), remedy);
  };
  for (const Term& var : free.vars) refuse("variable", var.as<Var>()->name, "make it a parameter, or bind it first");
  for (const Expr& symbol : free.symbols) {
    refuse("symbol", symbol.name(), "bind it in a parameter's shape or a checked binding, or write ? for the size");
  }
  for (const Type& type : free.type_vars) {
    if (is<TypeVar>(type)) refuse("type variable", type.as<TypeVar>()->name, "list it among the type parameters");
  }
}

bool is_effect(const Term& term) {
  const auto* call = term.as<Call>();
  return is<RefCreate, RefRead, RefWrite>(term) || (call != nullptr && call->op() != nullptr && call->op()->has_effect);
}

bool is_atom(const Term& term) { return is<Var, Constant>(term); }

class Verifier {
 public:
  Verifier(const Module& module, Form form) : module_(module), form_(form) {}

  void global_function(const Term& function) {
    require(is<Function>(function), "a module's functions must be Functions", "wrap the expression in a function");
    require_closed(function);
    bound_.clear();
    std::unordered_set<Term> seen;
    for (std::vector<Term> units{function}; !units.empty();) {
      const Term unit = std::move(units.back());
      units.pop_back();
      if (seen.insert(unit).second) walk(unit, units);
    }
    if (form_ != Form::closed) normal_function(function);
  }

 private:
  /// Visits the nodes of one function, and adds those nested in it to `units`.
  void walk(const Term& unit, std::vector<Term>& units) {
    std::unordered_set<Term> seen;
    for (std::vector<Term> pending = children_of(unit); !pending.empty();) {
      const Term term = std::move(pending.back());
      pending.pop_back();
      if (is<Function>(term)) units.push_back(term);
      if (is<Var, Constant, Operator, Function>(term) || !seen.insert(term).second) continue;
      if (const auto* global = term.as<GlobalVar>(); global != nullptr && !module_.functions.contains(global->name)) {
        require(false, fmt::format("the module has no function @{}", spell_name(global->name)),
                "add it, or correct the name");
      }
      if (const auto* constructor = term.as<Constructor>()) tag_of(module_, *constructor);
      require(!is_effect(term) || owners_.try_emplace(term, unit).first->second == unit,
              "an expression with an effect is shared by two functions, so it is unclear how often it runs",
              "bind it to a variable and use that, or build it once for each function");
      for (Term& child : children_of(term)) pending.push_back(std::move(child));
    }
  }

  void normal_function(const Term& function) {
    binders(function);
    while (!blocks_.empty()) {
      const auto* block = blocks_.back().as<Let>();
      blocks_.pop_back();
      require(block != nullptr && is_atom(block->body), "a body or branch is no block that ends in an atom");
      for (const Binding& binding : block->bindings) {
        variables({&binding.var, 1}, binding.symbols);
        value(binding.value);
      }
    }
  }

  void value(const Term& value) {
    if (is<Function, If, Loop, Match>(value)) {
      require(form_ != Form::lifted || !is<Function>(value), "a function is nested in another",
              "run the pass `lift_lambdas` first");
      return binders(value);
    }
    require(is<Var, Constant, Call, Tuple, TupleGetItem, RefCreate, RefRead, RefWrite, Closure>(value),
            "a binding's value is not in normal form");
    std::vector<Term> operands = children_of(value);
    if (is<Call, Closure>(value)) {
      const bool fits = !operands.empty() && (is<Call>(value) ? is<Operator, GlobalVar, Constructor, Var>(operands[0])
                                                              : is<GlobalVar>(operands[0]));
      require(fits, "a callee is neither a name nor a variable");
      operands.erase(operands.begin());
    }
    atoms(operands);
  }

  void binders(const Term& term) {
    if (const auto* function = term.as<Function>()) {
      variables(function->params, function->symbols);
      blocks_.push_back(function->body);
    } else if (const auto* loop = term.as<Loop>()) {
      atoms(loop->initial);
      variables(loop->carried, loop->symbols);
      blocks_.push_back(loop->body);
    } else if (const auto* branch = term.as<If>()) {
      atoms({&branch->condition, 1});
      blocks_.insert(blocks_.end(), {branch->then_branch, branch->else_branch});
    } else {
      atoms({&term.as<Match>()->value, 1});
      for (const Clause& clause : term.as<Match>()->clauses) {
        post_order_visit(clause.pattern, [&](const Term& part) {
          if (const auto* pattern = part.as<PatternVar>()) variables({&pattern->var, 1}, {});
        });
        blocks_.push_back(clause.body);
      }
    }
  }

  static void atoms(std::span<const Term> operands) {
    require(std::ranges::all_of(operands, is_atom), "an operand is neither a variable nor a constant");
  }

  void variables(std::span<const Term> vars, std::vector<Expr> unread_symbols) {
    for (const Term& var : vars) {
      require(is<Var>(var) && var.as<Var>()->type, "a variable has no type");
      require(bound_.insert(var).second, "a variable is bound twice");
      map_readable_dimensions(var.as<Var>()->type, [&](const Expr& dimension) {
        require(dimension.defined(), "a tensor variable has an undefined dimension");
        std::erase_if(unread_symbols, [&](const Expr& symbol) { return symbol.same_as(dimension); });
        return dimension;
      });
    }
    for (const Expr& symbol : unread_symbols) {
      require(false, fmt::format("the symbol {} has no dimension to take its value from", in_quotes(to_string(symbol))),
              "let it stand alone as a dimension of a tensor that is bound together with it");
    }
  }

  const Module& module_;
  Form form_;
  std::unordered_map<Term, Term> owners_;
  std::unordered_set<Term> bound_;
  std::vector<Term> blocks_;
};

void verify_type(const std::string& name, const Term& definition) {
  const auto* data = definition.as<TypeData>();
  require(data != nullptr && is<GlobalTypeVar>(data->header) && data->header.as<GlobalTypeVar>()->name == name,
          "the definition is no TypeData of this name", "define each type under the name in its header");
  require_closed(definition);
  std::unordered_set<std::string> names;
  for (const Term& term : data->constructors) {
    const auto* constructor = term.as<Constructor>();
    require(constructor != nullptr && constructor->type_name == name && names.insert(constructor->name).second,
            "a constructor is listed twice or belongs to another type",
            "list each of the type's own constructors once");
  }
}

}  // namespace

void verify(const Term& module, Form form) {
  Verifier verifier(as_module(module), form);
  std::string where;
  try {
    for (const auto& [name, definition] : as_module(module).types) {
      where = "type " + spell_name(name);
      verify_type(name, definition);
    }
    for (const auto& [name, function] : as_module(module).functions) {
      where = "@" + spell_name(name);
      verifier.global_function(function);
    }
  } catch (const Error& error) {
    throw error.at(where);
  }
}

}  // namespace isomorph
