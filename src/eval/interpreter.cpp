#include "eval/interpreter.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <unordered_map>

#include "eval/batch_program.h"
#include "eval/operators.h"
#include "expr/analysis.h"
#include "ir/adt.h"
#include "ir/dimensions.h"
#include "ir/traverse.h"
#include "runtime/builtins/context.h"
#include "support/error.h"
#include "support/interrupt.h"
#include "support/limits.h"

namespace isomorph {
namespace {

using Kind = Object::Kind;

bool is_true(const Object& condition) { return condition.tensor().integer_at(0) != 0; }

[[noreturn]] void mismatch(ErrorCode code, std::string_view expected, std::string_view found) {
  fail({.code = code,
        .cause = fmt::format("expected {}, but got {}", expected, found),
        .remedy = "check the types and sizes of the inputs"});
}

/// Calls `visit` with each type that is no tuple, and its value.
void for_each_leaf(const Type& type, const Object& value,
                   const std::function<void(const Type&, const Object&)>& visit) {
  const auto* tuple = type.as<TupleType>();
  if (tuple == nullptr) return visit(type, value);
  if (value.kind() != Object::Kind::tuple || value.fields().size() != tuple->fields.size()) {
    mismatch(ErrorCode::type_mismatch, fmt::format("a tuple of {}", tuple->fields.size()), "another value");
  }
  for (std::size_t i = 0; i < tuple->fields.size(); ++i) for_each_leaf(tuple->fields[i], value.fields()[i], visit);
}

/// The variables and symbols of one call of a function.
class Scope {
 public:
  void set(const Term& var, Object value) { values_.insert_or_assign(var, std::move(value)); }
  void set(const Expr& symbol, std::int64_t value) { sizes_.insert_or_assign(symbol.node(), value); }
  /// Sets `vars`, takes `symbols` from their types, and checks the rest of those types.
  void set_checked(std::span<const Term> vars, std::span<const Object> values, std::span<const Expr> symbols) {
    if (vars.size() != values.size()) {
      mismatch(ErrorCode::bad_input, fmt::format("{} arguments", vars.size()), std::to_string(values.size()));
    }
    std::vector<Expr> pending(symbols.begin(), symbols.end());
    for (std::size_t i = 0; i < vars.size(); ++i) {
      set(vars[i], values[i]);
      for_each_leaf(vars[i].as<Var>()->type, values[i],
                    [&](const Type& type, const Object& value) { take_symbols(type, value, pending); });
    }
    for (std::size_t i = 0; i < vars.size(); ++i) {
      for_each_leaf(vars[i].as<Var>()->type, values[i],
                    [&](const Type& type, const Object& value) { check(type, value); });
    }
  }

  Object get(const Term& atom) const {
    if (const auto* constant = atom.as<Constant>()) return constant->tensor;
    const auto found = values_.find(atom);
    ensure(found != values_.end(), "the interpreter met an operand that is neither a constant nor a bound variable");
    return found->second;
  }

  std::vector<Object> get(std::span<const Term> atoms) const {
    std::vector<Object> values;
    values.reserve(atoms.size());
    for (const Term& atom : atoms) values.push_back(get(atom));
    return values;
  }

  /// An expression of symbols, as a constant.
  Expr get(const Expr& expr) const {
    if (expr.op() == Op::constant) return expr;
    const Expr closed = map_nodes(expr, [&](const Expr& node) {
      if (!node.is_symbol()) return node;
      const auto found = sizes_.find(node.node());
      ensure(found != sizes_.end(), "the interpreter met a symbol that nothing binds");
      return Expr(found->second);
    });
    if (closed.op() == Op::constant) return closed;
    // The simplifier leaves some operations on constants alone.
    BatchProgram program({}, {}, {});
    BatchProgram::Step* step = program.add(closed);
    program.seek(0);
    return constant(closed.dtype(), program.run(step).front());
  }

 private:
  void take_symbols(const Type& type, const Object& value, std::vector<Expr>& pending) {
    const TensorType* expected = as_tensor(type);
    if (expected == nullptr) return;
    const Tensor& tensor = value.tensor();
    if (tensor.dtype() != expected->dtype || tensor.shape().size() != expected->shape.size()) {
      mismatch(tensor.dtype() != expected->dtype ? ErrorCode::type_mismatch : ErrorCode::shape_mismatch,
               to_string(*expected), describe(tensor.dtype(), tensor.shape()));
    }
    const auto take = [&](const Expr& dimension, std::int64_t size) {
      if (std::erase_if(pending, [&](const Expr& symbol) { return symbol.same_as(dimension); }) > 0)
        set(dimension, size);
    };
    if (const auto* index = type.as<IndexType>()) take(index->value, tensor.integer_at(0));
    for (std::size_t axis = 0; axis < expected->shape.size(); ++axis) take(expected->shape[axis], tensor.shape()[axis]);
  }

  void check(const Type& type, const Object& value) const {
    const auto is_size = [&](const Expr& dimension, std::int64_t size) {
      return !dimension.defined() || get(dimension).is(size);
    };
    if (const auto* index = type.as<IndexType>();
        index != nullptr && !is_size(index->value, value.tensor().integer_at(0))) {
      mismatch(ErrorCode::shape_mismatch, to_string(get(index->value)), std::to_string(value.tensor().integer_at(0)));
    }
    const auto* tensor = type.as<TensorType>();
    if (tensor != nullptr && !std::ranges::equal(tensor->shape, value.tensor().shape(), is_size)) {
      const Type expected = map_dimensions(type, [&](const Expr& dimension) { return get(dimension); });
      mismatch(ErrorCode::shape_mismatch, to_string(*as_tensor(expected)),
               describe(tensor->dtype, value.tensor().shape()));
    }
  }

  std::unordered_map<Term, Object> values_;
  std::unordered_map<const ExprNode*, std::int64_t> sizes_;
};

/// Runs blocks on a stack of its own, so that a program's recursion is not the process's.
class Interpreter {
 public:
  explicit Interpreter(const Module& module) : module_(module) {}

  Object run(std::span<const Object> arguments) {
    call(global("main"), {arguments.begin(), arguments.end()});
    while (true) {
      check_interrupt();
      const Frame& frame = frames_.back();
      const Let& block = *frame.block.as<Let>();
      if (frame.next < block.bindings.size()) {
        start(block.bindings[frame.next]);
        continue;
      }
      Object result = scope().get(block.body);
      if (frame.has_own_scope) scopes_.pop_back();
      frames_.pop_back();
      if (frames_.empty()) return result;
      resume(std::move(result));
    }
  }

 private:
  /// A block, whose result goes to the binding at which the frame below it waits.
  struct Frame {
    Term block;
    bool has_own_scope = false;
    std::size_t next = 0;
  };

  /// What a closure's tag stands for. Its fields are the values of `captured`, then any leading arguments.
  struct Code {
    Term function;
    FreeVariables captured;
    Term itself;  ///< The variable by which a local function calls itself.
  };

  Scope& scope() { return scopes_.back(); }
  const Binding& current() const { return frames_.back().block.as<Let>()->bindings[frames_.back().next]; }

  void enter(Term block, bool has_own_scope = false) {
    ensure(block.as<Let>() != nullptr, "the interpreter needs a module in normal form");
    frames_.push_back({std::move(block), has_own_scope});
  }

  /// Gives the current binding its value.
  void finish(Object value) {
    const Binding& binding = current();
    if (binding.checked) {
      scope().set_checked({&binding.var, 1}, {&value, 1}, binding.symbols);
    } else {
      scope().set(binding.var, std::move(value));
    }
    ++frames_.back().next;
  }

  void resume(Object result) {
    const auto* loop = current().value.as<Loop>();
    loop != nullptr ? iterate(*loop, std::move(result)) : finish(std::move(result));
  }

  void iterate(const Loop& loop, Object carried) {
    if (!is_true(carried.fields().front())) return finish(std::move(carried));
    scope().set_checked(loop.carried, carried.fields(), loop.symbols);
    enter(loop.body);
  }

  /// Finishes the binding, or enters a block that will.
  void start(const Binding& binding) {
    const Term& value = binding.value;
    if (const auto* call = value.as<Call>()) return start_call(*call);
    if (const auto* match = value.as<Match>()) return start_match(*match);
    if (const auto* loop = value.as<Loop>()) return iterate(*loop, {Kind::tuple, scope().get(loop->initial)});
    if (const auto* branch = value.as<If>()) {
      return enter(is_true(scope().get(branch->condition)) ? branch->then_branch : branch->else_branch);
    }
    finish(value.as<Function>() != nullptr ? close_over(value, binding.var) : evaluate(value));
  }

  Object evaluate(const Term& term) {
    if (const auto* tuple = term.as<Tuple>()) return {Kind::tuple, scope().get(tuple->fields)};
    if (const auto* item = term.as<TupleGetItem>()) return scope().get(item->tuple).fields()[item->index];
    if (const auto* create = term.as<RefCreate>()) return {Kind::reference, {scope().get(create->value)}};
    if (const auto* read = term.as<RefRead>()) return scope().get(read->ref).fields().front();
    if (const auto* write = term.as<RefWrite>()) {
      scope().get(write->ref).assign(scope().get(write->value));
      return {Kind::tuple, {}};
    }
    if (const auto* closure = term.as<Closure>()) {
      std::vector<Object> fields = sizes(closure->sizes);
      for (const Term& capture : closure->captures) fields.push_back(scope().get(capture));
      return global(closure->function.as<GlobalVar>()->name, std::move(fields));
    }
    if (const auto* name = term.as<GlobalVar>()) return global(name->name);
    return scope().get(term);
  }

  void start_call(const Call& site) {
    std::vector<Object> arguments = scope().get(site.args);
    if (const auto* constructor = site.callee.as<Constructor>()) {
      return finish({Kind::data, std::move(arguments), tag_of(module_, *constructor)});
    }
    if (site.op() == nullptr) return call(evaluate(site.callee), std::move(arguments));
    try {
      const Attrs attrs = map_dimensions(site.attrs, [&](const Expr& expr) { return scope().get(expr); });
      site.op()->body ? expand(site, attrs, arguments) : finish(run_primitive(*site.op(), attrs, arguments));
    } catch (const Error& error) {
      throw error.at(site.origin);
    }
  }

  void expand(const Call& composite, const Attrs& attrs, std::span<const Object> arguments) {
    Builder builder{Builder::Folder()};
    builder.set_origin(composite.origin);
    std::vector<Value> operands;
    for (const Object& argument : arguments) operands.emplace_back(argument.tensor());
    enter(builder.finish(composite.op()->body(attrs, operands)), true);
    scopes_.emplace_back();
  }

  void start_match(const Match& match) {
    const Object value = scope().get(match.value);
    for (const Clause& clause : match.clauses) {
      if (fits(clause.pattern, value)) return enter(clause.body);
    }
    fail({.code = ErrorCode::bad_value,
          .cause = "no clause of a match fits the value",
          .remedy = "add a clause for each of the match's unmatched_cases"});
  }

  bool fits(const Term& pattern, const Object& value) {
    const auto fields_fit = [&](const std::vector<Term>& patterns) {
      return std::ranges::equal(patterns, value.fields(), std::bind_front(&Interpreter::fits, this));
    };
    if (const auto* tuple = pattern.as<PatternTuple>()) return fields_fit(tuple->patterns);
    if (const auto* data = pattern.as<PatternConstructor>()) {
      return value.tag() == tag_of(module_, *data->constructor.as<Constructor>()) && fields_fit(data->patterns);
    }
    if (const auto* name = pattern.as<PatternVar>()) scope().set(name->var, value);
    return true;
  }

  std::vector<Object> sizes(std::span<const Expr> exprs) {
    std::vector<Object> values;
    for (const Expr& expr : exprs)
      values.emplace_back(Tensor::of(DType::i64, {}, std::vector{scope().get(expr).payload()}));
    return values;
  }

  /// `itself` is empty for a global function, which captures nothing.
  std::int64_t number_of(const Term& function, const Term& itself) {
    const auto [entry, added] = numbers_.try_emplace(function, std::ssize(codes_));
    if (added) {
      codes_.push_back({function, itself ? free_variables(function) : FreeVariables{}, itself});
      std::erase(codes_.back().captured.vars, itself);
    }
    return entry->second;
  }

  Object global(const std::string& name, std::vector<Object> leading_arguments = {}) {
    const auto found = module_.functions.find(name);
    if (found == module_.functions.end()) {
      fail({.code = ErrorCode::invalid_model,
            .cause = fmt::format("the module has no function `{}`", name),
            .remedy = "add it to the module"});
    }
    return {Kind::closure, std::move(leading_arguments), number_of(found->second, {})};
  }

  Object close_over(const Term& function, const Term& itself) {
    const std::int64_t number = number_of(function, itself);
    std::vector<Object> fields = sizes(codes_[number].captured.symbols);
    for (const Term& var : codes_[number].captured.vars) fields.push_back(scope().get(var));
    return {Kind::closure, std::move(fields), number};
  }

  void call(const Object& closure, std::vector<Object> arguments) {
    limits::interpreted_call_depth.check(std::ssize(scopes_) + 1);
    const Code& code = codes_.at(closure.tag());
    Scope& inner = scopes_.emplace_back();
    auto field = closure.fields().begin();
    for (const Expr& symbol : code.captured.symbols) inner.set(symbol, field++->tensor().integer_at(0));
    for (const Term& var : code.captured.vars) inner.set(var, *field++);
    if (code.itself) inner.set(code.itself, closure);
    arguments.insert(arguments.begin(), field, closure.fields().end());
    const Function& function = *code.function.as<Function>();
    inner.set_checked(function.params, arguments, function.symbols);
    enter(function.body, true);
  }

  const Module& module_;
  std::deque<Frame> frames_;
  std::deque<Scope> scopes_;
  std::deque<Code> codes_;
  std::unordered_map<Term, std::int64_t> numbers_;
};

}  // namespace

Object interpret(const Term& module, std::span<const Object> arguments) {
  ensure(module.as<Module>() != nullptr, "the interpreter needs a module");
  const CallContext context;
  return Interpreter(*module.as<Module>()).run(arguments);
}

}  // namespace isomorph
