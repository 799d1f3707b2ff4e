#include "language/typing/checker.h"

#include <fmt/core.h>

#include "ir/dimensions.h"
#include "ir/node_list.h"
#include "ir/text.h"
#include "ir/text/spelling.h"
#include "ir/traverse.h"
#include "support/comma_list.h"
#include "support/interrupt.h"

namespace isomorph {
namespace {

using Urgency = Solver::Urgency;

Type condition_type() { return TensorType{DType::boolean, {}}; }

}  // namespace

Checker::Checker(const Module& module) : module_(module) {
  try {
    for (const auto& [name, function] : module.functions)
      signatures_.emplace(name, signature(*function.as<Function>()));
    for (const auto& [name, function] : module.functions) {
      solver_.place = {&name};
      function_body(*function.as<Function>(), signatures_.at(name)).run();
    }
    solver_.finish();
  } catch (const Error& error) {
    throw error.at(describe_place());
  }
}

/// Such as `@main, in y = add(f32[2], f32[3])`.
std::string Checker::describe_place() {
  const auto [function, binding] = solver_.place;
  std::string text = function != nullptr ? "@" + spell_name(*function) : "";
  if (binding == nullptr) return text;
  const std::string& name = binding->var.as<Var>()->name;
  const auto* call = binding->value.as<Call>();
  if (is<Var, Constant>(binding->value))
    return text + (name.empty() ? ", in a result or an unnamed binding" : ", in the binding of " + spell_name(name));
  text += ", in " + (name.empty() ? "" : spell_name(name) + " = ");
  if (call == nullptr) return text + std::string(binding->value.node()->kind->name);
  const std::string callee = print(call->callee, {.elide_tensors = true});
  const std::string types = comma_list(call->args, [&](const Term& arg) { return solver_.show(type_of(arg)); });
  return text + callee.substr(0, callee.find('\n')) + "(" + types + ")";
}

Type Checker::type_of(const Term& atom) const { return is<Var>(atom) ? vars_.at(atom).type : Value(atom).type(); }

Type Checker::use(const Term& atom) {
  if (is<Var>(atom)) ++vars_.at(atom).uses;
  return type_of(atom);
}

std::vector<Type> Checker::use_all(const std::vector<Term>& atoms) {
  std::vector<Type> types;
  for (const Term& atom : atoms) types.push_back(use(atom));
  return types;
}

Type Checker::declare(const Term& var, const Type& otherwise) {
  const Type& annotation = var.as<Var>()->type;
  return vars_[var].type = annotation ? annotation : otherwise;
}

Type Checker::signature(const Function& function) {
  FuncType type{.result = function.result_type ? function.result_type : IncompleteType{},
                .type_params = function.type_params,
                .symbols = function.symbols};
  for (const Term& param : function.params) type.params.push_back(declare(param));
  return type;
}

/// Gives a variable of `block` its type, with a symbol for each size that is not known.
void Checker::settle(const Term& var, const Type& type, const Let* block) {
  Facts& facts = vars_[var];
  const Type named = name_unknown_sizes(solver_.resolve(type), facts.symbols);
  for (const Expr& symbol : facts.symbols) homes_.emplace(symbol.node(), block);
  if (facts.type) return solver_.unify(named, facts.type);
  facts.type = named;
}

/// `type` as it is seen outside `block`, where the block's symbols are not known.
Type Checker::outside(const Type& type, const Let* block) {
  const Type seen = IncompleteType{};
  solver_.add([=, this](Urgency urgency) -> Type {
    if (Type unknown = solver_.unknown_in(type); unknown && urgency == Urgency::wait) return unknown;
    const Type inside = solver_.resolve(type);
    std::vector<Expr> dimensions;
    collect_dimensions(inside, dimensions);
    Substitution forgotten;
    for (const Expr& symbol : symbols_of(dimensions)) {
      if (const auto home = homes_.find(symbol.node()); home != homes_.end() && home->second == block)
        forgotten.emplace_back(symbol, Expr());
    }
    if (!forgotten.empty() && rules_.may_hold_reference(inside)) {
      ill_typed(
          fmt::format("{} leaves the block that binds {}", solver_.show(inside), in_quotes(forgotten[0].first.name())),
          "a reference's sizes must be known wherever it goes: create it from a value whose type has ? for them");
    }
    solver_.unify(substitute(inside, {}, forgotten), seen);
    return {};
  });
  return seen;
}

Recursion<> Checker::function_body(const Function& function, Type signature) {
  const Type result = co_await block(function.body);
  if (!function.result_type) solver_.unify(result, signature.as<FuncType>()->result);
}

Recursion<Type> Checker::block(const Term& block) {
  const Let& let = *block.as<Let>();
  const Solver::Place outer = solver_.place;
  for (const Binding& binding : let.bindings) {
    check_interrupt();
    solver_.place.binding = &binding;
    if (is<Var, Constant>(binding.value)) {
      alias(binding, &let);
    } else if (is<Function, If, Loop, Match>(binding.value)) {
      co_await control(binding, &let);
    } else {
      operation(binding, &let);
    }
    if (Type& type = vars_[binding.var].type; !type) type = IncompleteType{};
    solver_.run_woken();
  }
  solver_.place = outer;
  co_return outside(use(let.body), &let);
}

void Checker::alias(const Binding& binding, const Let* home) {
  const Type actual = use(binding.value);
  const Type declared = binding.var.as<Var>()->type;
  Facts& facts = vars_[binding.var];
  facts.aliased = binding.value;
  facts.symbols = binding.symbols;
  if (!declared) return settle(binding.var, actual, home);
  facts.checked = binding.checked;
  binding.checked ? rules_.may_fit(actual, declared) : rules_.fit(actual, declared, &facts.checked);
  solver_.add([=, this, var = binding.var](Urgency urgency) -> Type {
    if (Type unknown = solver_.unknown_near_top(actual);
        unknown && urgency == Urgency::wait && has_unknown_size(declared))
      return unknown;
    settle(var, rules_.refine(declared, solver_.resolve(actual)), home);
    return {};
  });
}

Recursion<> Checker::control(const Binding& binding, const Let* home) {
  if (const auto* function = binding.value.as<Function>()) {
    const Type type = signature(*function);
    vars_[binding.var].function_result = type.as<FuncType>()->result;
    rules_.fit(type, declare(binding.var, type));
    co_await function_body(*function, type);
    co_return;
  }
  Type result;
  if (const auto* branch = binding.value.as<If>()) {
    rules_.fit(use(branch->condition), condition_type());
    const Type first = co_await block(branch->then_branch);
    const Type second = co_await block(branch->else_branch);
    result = rules_.join(first, second);
  } else if (is<Loop>(binding.value)) {
    result = co_await loop(*binding.value.as<Loop>());
  } else {
    result = co_await match(*binding.value.as<Match>());
  }
  solver_.add([=, this, var = binding.var](Urgency urgency) -> Type {
    if (Type unknown = solver_.unknown_near_top(result); unknown && urgency == Urgency::wait) return unknown;
    settle(var, result, home);
    return {};
  });
}

/// Each trip is checked like the call of a function that takes the carried values.
Recursion<Type> Checker::loop(const Loop& loop) {
  if (loop.carried.empty() || loop.carried.size() != loop.initial.size()) {
    ill_typed(
        fmt::format("a loop carries {} variables, but has {} initial values", loop.carried.size(), loop.initial.size()),
        "carry the condition first, and give each variable a value");
  }
  const std::vector<Type> initial = use_all(loop.initial);
  TupleType carried;
  for (std::size_t i = 0; i < initial.size(); ++i) carried.fields.push_back(declare(loop.carried[i], initial[i]));
  rules_.fit(carried.fields.front(), condition_type());
  const Type trip = FuncType{.params = {carried}, .result = TupleType{}, .symbols = loop.symbols};
  const auto ignore = [](const Type& /*result*/) {};
  rules_.apply(trip, {}, {TupleType{initial}}, ignore);
  const Type next = co_await block(loop.body);
  rules_.apply(trip, {}, {next}, ignore);
  for (const Expr& symbol : loop.symbols) homes_.emplace(symbol.node(), loop.body.as<Let>());
  co_return outside(carried, loop.body.as<Let>());
}

Recursion<Type> Checker::match(const Match& match) {
  const Type matched = use(match.value);
  Type result;
  for (const Clause& clause : match.clauses) {
    co_await pattern(clause.pattern, matched, clause.body.as<Let>());
    const Type given = co_await block(clause.body);
    result = result ? rules_.join(result, given) : given;
  }
  if (match.complete) {
    const std::string missing =
        comma_list(unmatched_cases(match, module_), [](const Term& pattern) { return print(pattern); });
    if (!missing.empty())
      ill_typed("no clause of the match fits " + missing, "add clauses for them, or mark the match as partial");
  }
  co_return result ? result : IncompleteType{};
}

Recursion<> Checker::pattern(const Term& pattern, Type type, const Let* clause) {
  if (const auto* variable = pattern.as<PatternVar>()) {
    const Type& declared = variable->var.as<Var>()->type;
    if (declared) rules_.fit(type, declared);
    settle(variable->var, declared ? declared : type, clause);
    co_return;
  }
  if (is<PatternWildcard>(pattern)) co_return;
  const auto* made = pattern.as<PatternConstructor>();
  const std::vector<Term>& parts = made != nullptr ? made->patterns : pattern.as<PatternTuple>()->patterns;
  std::vector<Type> fields(parts.size());
  if (made == nullptr) {
    for (Type& field : fields) field = IncompleteType{};
    solver_.unify(type, TupleType{fields});
  } else {
    const Type generic = constructor_type(*made->constructor.as<Constructor>());
    std::unordered_map<Term, Type> arguments;
    for (const Type& param : generic.as<FuncType>()->type_params) arguments.emplace(param, IncompleteType{});
    const Type instance = substitute(generic, arguments, {});
    fields = instance.as<FuncType>()->params;
    if (fields.size() != parts.size()) {
      ill_typed(fmt::format("{} has {} fields, but its pattern has {}", print(made->constructor), fields.size(),
                            parts.size()),
                "give a pattern for each field; _ fits anything");
    }
    solver_.unify(type, instance.as<FuncType>()->result);
  }
  for (std::size_t i = 0; i < parts.size(); ++i) co_await this->pattern(parts[i], fields[i], clause);
}

Type Checker::constructor_type(const Constructor& constructor) const {
  const TypeData& data = find_type_data(module_, constructor.type_name);
  return FuncType{.params = data.constructors[tag_of(module_, constructor)].as<Constructor>()->fields,
                  .result = TypeCall{data.header, data.type_params},
                  .type_params = data.type_params};
}

void Checker::operation(const Binding& binding, const Let* home) {
  const auto give = [this, var = binding.var, home](const Type& type) { settle(var, type, home); };
  const Term& value = binding.value;
  if (const auto* call = value.as<Call>()) {
    if (call->op() != nullptr) return operator_call(binding, home);
    const auto* constructor = call->callee.as<Constructor>();
    const auto* global = call->callee.as<GlobalVar>();
    const Type callee = constructor != nullptr ? constructor_type(*constructor)
                                               : (global != nullptr ? signatures_.at(global->name) : use(call->callee));
    rules_.apply(callee, call->type_args, use_all(call->args), give, constructor == nullptr);
  } else if (const auto* closure = value.as<Closure>()) {
    std::vector<Type> fixed;
    for (const Expr& size : closure->sizes) fixed.emplace_back(IndexType{size});
    for (const Term& capture : closure->captures) fixed.push_back(use(capture));
    const Type& callee = signatures_.at(closure->function.as<GlobalVar>()->name);
    fixed.empty() ? give(callee) : rules_.apply_partly(callee, fixed, give);
  } else if (const auto* tuple = value.as<Tuple>()) {
    give(TupleType{use_all(tuple->fields)});
  } else if (const auto* item = value.as<TupleGetItem>()) {
    solver_.add([=, this, type = use(item->tuple)](Urgency /*urgency*/) -> Type {
      const Type known = solver_.head(type);
      if (is<IncompleteType>(known)) return known;
      if (!is<TupleType>(known) || item->index < 0 || item->index >= std::ssize(known.as<TupleType>()->fields)) {
        ill_typed(fmt::format("{} has no field {}", solver_.show(known), item->index),
                  "take a field of a tuple, counting from 0");
      }
      give(known.as<TupleType>()->fields[item->index]);
      return {};
    });
  } else {
    const std::vector<Type> operands = use_all(children_of(value));
    const Type content = IncompleteType{};
    if (!is<RefCreate>(value)) solver_.unify(operands.front(), RefType{content});
    if (!is<RefRead>(value)) rules_.fit(operands.back(), content);
    give(is<RefCreate>(value) ? RefType{content} : (is<RefRead>(value) ? content : TupleType{}));
  }
}

void Checker::operator_call(const Binding& binding, const Let* home) {
  const Call* call = binding.value.as<Call>();
  solver_.add([=, this, var = binding.var, types = use_all(call->args)](Urgency /*urgency*/) -> Type {
    for (const Type& type : types) {
      if (Type unknown = solver_.unknown_in(type)) return unknown;
    }
    std::vector<Value> operands;
    for (const Term& arg : call->args) operands.emplace_back(typed(arg));
    Facts& facts = vars_[var];
    facts.expansion = guarded_call(*call, operands);
    facts.symbols = facts.expansion.back().symbols;
    settle(var, facts.expansion.back().var.as<Var>()->type, home);
    return {};
  });
}

}  // namespace isomorph
