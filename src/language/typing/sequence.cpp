#include "language/typing/sequence.h"

#include <fmt/core.h>

#include <unordered_set>

#include "ir/dimensions.h"
#include "ir/node_list.h"
#include "ir/occurrences.h"
#include "ir/op.h"
#include "ir/recursion.h"
#include "ir/text/spelling.h"
#include "ir/traverse.h"
#include "ir/verify.h"
#include "language/typing/placement.h"
#include "language/typing/solver.h"
#include "support/interrupt.h"
#include "support/limits.h"

namespace isomorph {
namespace {

[[noreturn]] void misplaced(const Term& term, std::string_view wanted) {
  ill_typed(fmt::format("expected {}, but found {}", wanted,
                        term ? "a node of kind " + std::string(term.node()->kind->name) : "nothing"),
            "check the arguments with which this part of the program was built");
}

class Sequencer {
 public:
  Sequencer(const Module& source, Sequenced& result, std::unordered_set<Occurrences::Key>& bound_before)
      : source_(source), result_(result), bound_before_(bound_before) {}

  Term global_function(const Term& term) {
    placement_.enter(true);
    std::vector<Placement::Id> blocks;
    Term value = function(term, blocks).run();
    placement_.add({.value = std::move(value)}, std::move(blocks));
    placement_.leave();
    return placement_.finish();
  }

  Term type_data(TypeData data) {
    for (Type& param : data.type_params) param = bind_type(param);
    for (Term& term : data.constructors) {
      Constructor constructor = *term.as<Constructor>();
      for (Type& field : constructor.fields) field = type(field);
      term = std::move(constructor);
    }
    return data;
  }

 private:
  /// What a variable, a symbol or an occurrence has become.
  struct Meaning {
    Term term;
    Expr symbol;
    Placement::Id place = 0;
    Term unit;
  };

  Occurrences::Number number(Meaning meaning) {
    meanings_.push_back(std::move(meaning));
    return meanings_.size();
  }
  const Meaning* find(Occurrences::Key key) {
    const Occurrences::Number found = occurrences_.find(key);
    return found != 0 ? &meanings_[found - 1] : nullptr;
  }

  Type bind_type(const Type& source) {
    if (!is<TypeVar>(source)) misplaced(source, "a type variable");
    const Type own = bound_before_.insert(occurrence_key(source)).second ? source : Type(*source.as<TypeVar>());
    occurrences_.bind(occurrence_key(source), number({own}));
    return result_.source_types.emplace(own, source).first->first;
  }

  std::vector<Expr> bind_symbols(std::vector<Expr> symbols) {
    for (Expr& source : symbols) {
      if (!source.defined() || !source.is_symbol())
        ill_typed("a list of symbols holds something else", "list only symbols there");
      const Expr own =
          bound_before_.insert(occurrence_key(source)).second ? source : symbol(source.name(), source.bounds());
      occurrences_.bind(occurrence_key(source), number({.symbol = own}));
      result_.source_symbols.emplace_back(own, source);
      source = own;
    }
    return symbols;
  }

  /// With `symbols`, undefined dimensions become new ones.
  Term bind_var(const Term& source, std::vector<Expr>* symbols = nullptr) {
    if (!is<Var>(source)) misplaced(source, "a variable");
    Var var = *source.as<Var>();
    if (var.type) var.type = type(var.type);
    if (symbols != nullptr) var.type = name_unknown_sizes(var.type, *symbols);
    const Term own = std::move(var);
    occurrences_.bind(occurrence_key(source), number({own}));
    return result_.sources.emplace_back(source, own).second;
  }

  Term variable(const Term& source) {
    const Meaning* meaning = is<Var, TypeVar>(source) ? find(occurrence_key(source)) : nullptr;
    return meaning != nullptr ? meaning->term : source;
  }

  Expr dimension(const Expr& source) {
    Substitution renamed;
    for (const Expr& symbol : symbols_of({&source, 1})) {
      const Meaning* meaning = find(occurrence_key(symbol));
      if (meaning != nullptr && !meaning->symbol.same_as(symbol)) renamed.emplace_back(symbol, meaning->symbol);
    }
    return renamed.empty() ? source : substitute(source, renamed);
  }

  Expr size(const Expr& source, bool may_be_negative) {
    if (!source.defined() || source.dtype() != DType::index || !source.is_static() ||
        (!may_be_negative && source.bounds().high < 0)) {
      ill_typed(fmt::format("{} is not a size", to_string(source)),
                "use an integer that is not negative, or arithmetic on symbols");
    }
    return dimension(source);
  }

  /// Types, unlike expressions, are walked recursively, so their depth has a limit.
  Type type(const Type& source, int depth = 0) {
    limits::type_depth.check(depth);
    occurrences_.count_step();
    if (is<TypeVar, IncompleteType, MapType, ObjectType, EnvFunc>(source)) return variable(source);
    if (const auto* tensor = source.as<TensorType>(); tensor != nullptr && tensor->dtype == DType::index) {
      ill_typed("no tensor has the type index", "use i64");
    }
    if (is<TensorType, IndexType>(source)) {
      return map_dimensions(source, [&](const Expr& given) { return size(given, is<IndexType>(source)); });
    }
    if (is<GlobalTypeVar>(source)) return data_type({source}, depth);
    if (is<TypeCall>(source)) return data_type(*source.as<TypeCall>(), depth);
    if (is<FuncType>(source)) return function_type(*source.as<FuncType>(), depth);
    if (!is<TupleType, RefType, OptionalType, SequenceType, TypeRelation>(source)) misplaced(source, "a type");
    std::vector<Type> parts = children_of(source);
    if (parts.empty() && !is<TupleType>(source)) misplaced({}, "a type");
    for (Type& part : parts) part = type(part, depth + 1);
    return with_children(source, parts);
  }

  Type data_type(TypeCall call, int depth) {
    if (!is<GlobalTypeVar>(call.callee)) misplaced(call.callee, "the name of a data type");
    const std::string& name = call.callee.as<GlobalTypeVar>()->name;
    const TypeData& data = find_type_data(source_, name);
    if (call.args.size() != data.type_params.size()) {
      ill_typed(fmt::format("{} takes {} type arguments, but has {}", spell_name(name), data.type_params.size(),
                            call.args.size()),
                "give one for each of its type parameters");
    }
    for (Type& arg : call.args) arg = type(arg, depth + 1);
    return TypeCall{data.header, std::move(call.args)};
  }

  Type function_type(FuncType function, int depth) {
    const std::size_t scopes = occurrences_.open_scopes();
    for (Type& param : function.type_params) param = bind_type(param);
    function.symbols = bind_symbols(function.symbols);
    for (Type& param : function.params) param = type(param, depth + 1);
    for (Type& constraint : function.constraints) constraint = type(constraint, depth + 1);
    function.result = type(function.result, depth + 1);
    occurrences_.close_scopes(scopes);
    return function;
  }

  Attrs attributes(const Attrs& attrs) {
    return map_attribute_terms(map_dimensions(attrs, [&](const Expr& source) { return dimension(source); }),
                               [&](const Term& source) { return variable(source); });
  }

  /// Gives the atom that holds the value. A new variable is called `name`.
  Recursion<Term> atom(const Term& term, std::string name = {}) {
    check_interrupt();
    occurrences_.count_step();
    if (is<Var, Constant>(term)) co_return variable(term);
    if (!term) misplaced(term, "an expression");
    if (const Meaning* known = find(occurrence_key(term)); known != nullptr && known->unit == unit_) {
      placement_.reuse(known->place);
      co_return known->term;
    }
    occurrences_.enter(occurrence_key(term));
    find(occurrence_key(unit_));  // The occurrence ends with its function.
    Meaning meaning{.place = placement_.enter(false), .unit = unit_};
    if (is<Let>(term)) {
      meaning.term = co_await bindings(*term.as<Let>());
    } else {
      std::vector<Placement::Id> blocks;
      Term computed = co_await value(term, blocks);
      meaning.term = Var{std::move(name)};
      placement_.add({meaning.term, std::move(computed)}, std::move(blocks));
      if (is<Function>(term)) result_.sources.emplace_back(term, meaning.term);
    }
    placement_.leave();
    occurrences_.leave(number(meaning));
    co_return meaning.term;
  }

  Recursion<Term> bindings(const Let& let) {
    const std::size_t scopes = occurrences_.open_scopes();
    for (const Binding& source : let.bindings) {
      if (!is<Var>(source.var)) misplaced(source.var, "a variable");
      const bool is_recursive = is<Function>(source.value);
      Binding binding{.checked = source.checked || !source.symbols.empty()};
      if (is_recursive && !source.symbols.empty())
        ill_typed("a function has no dimensions to read", "bind it without symbols");
      if (!is_recursive) binding.value = co_await atom(source.value, source.var.as<Var>()->name);
      binding.symbols = bind_symbols(source.symbols);
      binding.var = bind_var(source.var);
      std::vector<Placement::Id> blocks;
      if (is_recursive) binding.value = co_await function(source.value, blocks);
      if (is_recursive) result_.sources.emplace_back(source.value, binding.var);
      placement_.add(std::move(binding), std::move(blocks));
    }
    Term result = co_await atom(let.body);
    occurrences_.close_scopes(scopes);
    co_return std::move(result);
  }

  Recursion<Term> block(const Term& body, std::vector<Placement::Id>& blocks, Type declared = {}) {
    blocks.push_back(placement_.enter(true));
    Let let;
    let.body = co_await atom(body);
    if (declared) {
      const Term result = Var{.type = declared};
      placement_.add({result, std::exchange(let.body, result)});
    }
    placement_.leave();
    co_return std::move(let);
  }

  Recursion<Term> value(const Term& term, std::vector<Placement::Id>& blocks) {
    if (is<Function>(term)) return function(term, blocks);
    if (is<Constructor>(term)) return function(as_function(term), blocks);
    if (is<GlobalVar>(term)) return closure({.function = term});
    if (is<Closure>(term)) return closure(*term.as<Closure>());
    if (is<Call>(term)) return call(*term.as<Call>());
    if (is<If>(term)) return branches(*term.as<If>(), blocks);
    if (is<Loop>(term)) return loop(*term.as<Loop>(), blocks);
    if (is<Match>(term)) return match(*term.as<Match>(), blocks);
    if (const auto* op = term.as<Operator>()) {
      ill_typed(fmt::format("the operator {} is used as a value", op->def->name),
                "wrap it in a function that calls it");
    }
    if (!is<Tuple, TupleGetItem, RefCreate, RefRead, RefWrite>(term)) misplaced(term, "an expression");
    return on_atoms(term);
  }

  Term as_function(const Term& constructor) {
    const Constructor& named = *constructor.as<Constructor>();
    const Term& defined = find_type_data(source_, named.type_name).constructors[tag_of(source_, named)];
    std::vector<Term> params(defined.as<Constructor>()->fields.size());
    for (Term& param : params) param = Var{};
    return Function{.params = params, .body = Call{.callee = constructor, .args = params}};
  }

  Recursion<> to_atoms(std::vector<Term>& terms) {
    for (Term& term : terms) term = co_await atom(term);
  }

  Recursion<Term> on_atoms(const Term& term) {
    std::vector<Term> operands = children_of(term);
    const std::size_t wanted = is<Tuple>(term) ? term.as<Tuple>()->fields.size() : (is<RefWrite>(term) ? 2 : 1);
    if (operands.size() != wanted) misplaced({}, "an operand");
    co_await to_atoms(operands);
    co_return with_children(term, operands);
  }

  Recursion<Term> call(Call call) {
    if (!is<Operator, GlobalVar, Constructor>(call.callee)) call.callee = co_await atom(call.callee);
    co_await to_atoms(call.args);
    for (Type& arg : call.type_args) arg = type(arg);
    call.attrs = attributes(call.attrs);
    co_return std::move(call);
  }

  Recursion<Term> closure(Closure closure) {
    if (!is<GlobalVar>(closure.function)) misplaced(closure.function, "the name of a function");
    for (Expr& given : closure.sizes) given = size(given, true);
    co_await to_atoms(closure.captures);
    co_return std::move(closure);
  }

  Recursion<Term> function(Term term, std::vector<Placement::Id>& blocks) {
    Function function = *term.as<Function>();
    const std::size_t scopes = occurrences_.open_scopes();
    const Term outer = std::exchange(unit_, Var{});
    occurrences_.bind(occurrence_key(unit_), number({}));
    for (Type& param : function.type_params) param = bind_type(param);
    function.symbols = bind_symbols(function.symbols);
    for (Term& param : function.params) param = bind_var(param, &function.symbols);
    if (function.result_type) function.result_type = type(function.result_type);
    function.body = co_await block(function.body, blocks, function.result_type);
    function.attrs = attributes(function.attrs);
    occurrences_.close_scopes(scopes);
    unit_ = outer;
    co_return std::move(function);
  }

  Recursion<Term> branches(If node, std::vector<Placement::Id>& blocks) {
    node.condition = co_await atom(node.condition);
    node.then_branch = co_await block(node.then_branch, blocks);
    node.else_branch = co_await block(node.else_branch, blocks);
    co_return std::move(node);
  }

  Recursion<Term> loop(Loop loop, std::vector<Placement::Id>& blocks) {
    co_await to_atoms(loop.initial);
    const std::size_t scopes = occurrences_.open_scopes();
    loop.symbols = bind_symbols(loop.symbols);
    for (Term& var : loop.carried) var = bind_var(var, &loop.symbols);
    loop.body = co_await block(loop.body, blocks);
    occurrences_.close_scopes(scopes);
    co_return std::move(loop);
  }

  Recursion<Term> match(Match match, std::vector<Placement::Id>& blocks) {
    match.value = co_await atom(match.value);
    for (Clause& clause : match.clauses) {
      const std::size_t scopes = occurrences_.open_scopes();
      clause.pattern = co_await pattern(clause.pattern);
      clause.body = co_await block(clause.body, blocks);
      occurrences_.close_scopes(scopes);
    }
    co_return std::move(match);
  }

  Recursion<Term> pattern(const Term& source) {
    if (const auto* variable = source.as<PatternVar>()) co_return PatternVar{bind_var(variable->var)};
    const auto* made = source.as<PatternConstructor>();
    if (made != nullptr && !is<Constructor>(made->constructor)) misplaced(made->constructor, "a constructor");
    if (made == nullptr && !is<PatternTuple, PatternWildcard>(source)) misplaced(source, "a pattern");
    std::vector<Term> parts = children_of(source);
    for (Term& part : std::span(parts).subspan(made != nullptr ? 1 : 0)) part = co_await pattern(part);
    co_return with_children(source, parts);
  }

  const Module& source_;
  Sequenced& result_;
  std::unordered_set<Occurrences::Key>& bound_before_;
  Occurrences occurrences_;
  std::vector<Meaning> meanings_;
  Placement placement_;
  Term unit_;  ///< Stands for the function that is being walked.
};

}  // namespace

Sequenced sequence(const Term& module) {
  verify(module);
  const Module& source = as_module(module);
  Sequenced result{source};
  std::unordered_set<Occurrences::Key> bound_before;
  std::string where;
  try {
    for (auto& [name, data] : result.module.types) {
      where = "type " + spell_name(name);
      data = Sequencer(source, result, bound_before).type_data(*data.as<TypeData>());
    }
    for (auto& [name, function] : result.module.functions) {
      where = "@" + spell_name(name);
      function = Sequencer(source, result, bound_before).global_function(function);
    }
  } catch (const Error& error) {
    throw error.at(where);
  }
  return result;
}

}  // namespace isomorph
