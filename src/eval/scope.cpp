#include "eval/scope.h"

#include <fmt/core.h>

#include <algorithm>

#include "eval/batch_program.h"
#include "expr/analysis.h"
#include "ir/dimensions.h"
#include "support/error.h"

namespace isomorph {
namespace {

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

}  // namespace

void Scope::set_checked(std::span<const Term> vars, std::span<const Object> values, std::span<const Expr> symbols) {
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

void Scope::take_symbols(const Type& type, const Object& value, std::vector<Expr>& pending) {
  const TensorType* expected = as_tensor(type);
  if (expected == nullptr) return;
  const Tensor& tensor = value.tensor();
  if (tensor.dtype() != expected->dtype || tensor.shape().size() != expected->shape.size()) {
    mismatch(tensor.dtype() != expected->dtype ? ErrorCode::type_mismatch : ErrorCode::shape_mismatch,
             to_string(*expected), describe(tensor.dtype(), tensor.shape()));
  }
  const auto take = [&](const Expr& dimension, std::int64_t size) {
    if (std::erase_if(pending, [&](const Expr& symbol) { return symbol.same_as(dimension); }) > 0) set(dimension, size);
  };
  if (const auto* index = type.as<IndexType>()) take(index->value, tensor.integer_at(0));
  for (std::size_t axis = 0; axis < expected->shape.size(); ++axis) take(expected->shape[axis], tensor.shape()[axis]);
}

void Scope::check(const Type& type, const Object& value) const {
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

Object Scope::get(const Term& atom) const {
  if (const auto* constant = atom.as<Constant>()) return constant->tensor;
  const auto found = values_.find(atom);
  ensure(found != values_.end(), "the interpreter met an operand that is neither a constant nor a bound variable");
  return found->second;
}

std::vector<Object> Scope::get(std::span<const Term> atoms) const {
  std::vector<Object> values;
  values.reserve(atoms.size());
  for (const Term& atom : atoms) values.push_back(get(atom));
  return values;
}

Expr Scope::get(const Expr& expr) const {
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

}  // namespace isomorph
