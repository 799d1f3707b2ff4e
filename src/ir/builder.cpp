#include "ir/builder.h"

#include <fmt/core.h>

#include <algorithm>

#include "expr/analysis.h"
#include "ir/builder_switch.h"
#include "ir/dimensions.h"
#include "ir/term_table.h"
#include "support/error.h"
#include "support/limits.h"

namespace isomorph {
namespace {

thread_local Builder* current_builder = nullptr;

std::string in_words(const Type& type) {
  if (!type) return "no value";
  if (const TensorType* tensor = as_tensor(type)) return to_string(*tensor);
  if (type.as<SequenceType>() != nullptr) return "a sequence";
  if (type.as<OptionalType>() != nullptr) return "an optional value";
  if (type.as<MapType>() != nullptr) return "a map";
  if (type.as<TupleType>() != nullptr) return "a tuple";
  return type.as<ObjectType>() != nullptr ? "a value of unknown kind or rank" : "a function, a reference or data";
}

[[noreturn]] void wrong_value(const Type& type, std::string_view wanted) {
  fail({.code = ErrorCode::type_mismatch,
        .cause = fmt::format("expected {}, but got {}", wanted, in_words(type)),
        .remedy = "check the operands' types"});
}

void limit_rank(const Type& type) {
  if (const TensorType* tensor = as_tensor(type)) limits::rank.check(std::ssize(tensor->shape));
}

/// The symbols that stand alone in `result` but appear in no operand and no attribute.
std::vector<Expr> made_up_symbols(const Type& result, std::span<const Type> operands, const Attrs& attrs) {
  std::vector<Expr> symbols;
  map_readable_dimensions(result, [&](const Expr& dimension) {
    if (dimension.defined() && dimension.is_symbol()) symbols.push_back(dimension);
    return dimension;
  });
  if (symbols.empty()) return symbols;

  std::vector<Expr> given;
  for (const Type& operand : operands) collect_dimensions(operand, given);
  collect_dimensions(attrs, given);
  std::erase_if(symbols, [&](const Expr& symbol) {
    return std::ranges::any_of(given, [&](const Expr& dimension) { return mentions(dimension, symbol); });
  });
  return symbols_of(symbols);
}

}  // namespace

Value::Value(Term atom) : term_(std::move(atom)) {
  if (const Tensor* tensor = constant()) {
    type_ = type_of(*tensor);
  } else if (term_) {
    ensure(term_.as<Var>() != nullptr, "a value is neither a variable nor a constant");
    type_ = term_.as<Var>()->type;
  }
}

Value::Value(Tensor tensor) : Value(Term(Constant{std::move(tensor)})) {}

const TensorType& Value::tensor_type() const {
  const TensorType* tensor = as_tensor(type_);
  if (tensor == nullptr) wrong_value(type_, "a tensor");
  return *tensor;
}

const Tensor* Value::constant() const {
  const auto* constant = term_.as<Constant>();
  return constant != nullptr ? &constant->tensor : nullptr;
}

struct Builder::State {
  Builder* outer;
  Folder folder;
  std::string origin;
  std::vector<Binding> bindings;
  TermMap<Term> definitions;
};

Builder::Builder() : Builder(current_builder != nullptr ? current_builder->state_->folder : Folder()) {}

Builder::Builder(Folder folder) : state_(new State{.outer = current_builder, .folder = std::move(folder)}) {
  if (current_builder != nullptr) state_->origin = current_builder->origin();
  current_builder = this;
}

Builder::~Builder() { current_builder = state_->outer; }

BuilderSwitch::BuilderSwitch(Builder& builder) : previous_(std::exchange(current_builder, &builder)) {}

BuilderSwitch::~BuilderSwitch() { current_builder = previous_; }

Builder& Builder::current() {
  ensure(current_builder != nullptr, "an operator is emitted outside any builder");
  return *current_builder;
}

Value Builder::call(const OpDef* op, const std::vector<Value>& args, Attrs attrs) {
  Call call{.callee = operator_term(op), .attrs = std::move(attrs), .origin = state_->origin};
  std::vector<Type> types;
  for (const Value& arg : args) {
    if (!arg) wrong_value({}, fmt::format("an operand of {}", op->name));
    call.args.push_back(arg.term());
    types.push_back(arg.type());
    limit_rank(arg.type());
  }
  Type type = op->infer(call.attrs, types);
  limit_rank(type);
  if (state_->folder) {
    if (std::optional<Value> folded = state_->folder(call, type)) return std::move(*folded);
  }
  std::vector<Expr> symbols = made_up_symbols(type, types, call.attrs);
  return bind(std::move(call), std::move(type), std::move(symbols));
}

Value Builder::bind(Term value, Type type, std::vector<Expr> symbols, bool checked) {
  type = map_readable_dimensions(type, [&](const Expr& dimension) {
    return dimension.defined() ? dimension : symbols.emplace_back(symbol("size"));
  });
  checked = checked || !symbols.empty();
  return append({Var{.type = std::move(type)}, std::move(value), std::move(symbols), checked});
}

Value Builder::append(Binding binding) {
  state_->definitions.emplace(binding.var, binding.value);
  return Value(state_->bindings.emplace_back(std::move(binding)).var);
}

Value Builder::tuple(const std::vector<Value>& fields) {
  Tuple tuple;
  TupleType type;
  for (const Value& field : fields) {
    if (!field) wrong_value({}, "a field of a tuple");
    tuple.fields.push_back(field.term());
    type.fields.push_back(field.type());
  }
  return bind(std::move(tuple), std::move(type));
}

Value Builder::field(const Value& tuple, std::int64_t index) {
  const auto* type = tuple.type().as<TupleType>();
  if (type == nullptr || index < 0 || index >= std::ssize(type->fields)) {
    wrong_value(tuple.type(), fmt::format("a tuple with a field {}", index));
  }
  // A checked binding may have given the field another type than it was made with.
  if (const auto* made = definition(tuple).as<Tuple>(); made != nullptr && index < std::ssize(made->fields)) {
    Value field(made->fields[index]);
    if (field.constant() != nullptr
            ? as_tensor(type->fields[index]) != nullptr && same(field.shape(), as_tensor(type->fields[index])->shape)
            : field.type() == type->fields[index]) {
      return field;
    }
  }
  return bind(TupleGetItem{tuple.term(), index}, type->fields[index]);
}

Term Builder::finish(const Value& result) { return Let{std::exchange(state_->bindings, {}), result.term()}; }

const Call* Builder::producer(const Value& value) const { return definition(value).as<Call>(); }

Term Builder::definition(const Value& value) const {
  if (value.term().as<Var>() == nullptr) return {};
  for (const Builder* builder = this; builder != nullptr; builder = builder->state_->outer) {
    const auto& definitions = builder->state_->definitions;
    if (const auto found = definitions.find(value.term()); found != definitions.end()) return found->second;
  }
  return {};
}

void Builder::set_origin(std::string origin) { state_->origin = std::move(origin); }

const std::string& Builder::origin() const { return state_->origin; }

}  // namespace isomorph
