#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/op_fields.h"

namespace isomorph {

/// A typed atom of a function in normal form: a Var or a Constant. Possibly empty.
class Value {
 public:
  Value() = default;
  explicit Value(Term atom);
  explicit Value(Tensor tensor);

  explicit operator bool() const { return static_cast<bool>(term_); }
  const Term& term() const { return term_; }
  const Type& type() const { return type_; }
  /// An Error if the value is no tensor.
  const TensorType& tensor_type() const;
  DType dtype() const { return tensor_type().dtype; }
  const Shape& shape() const { return tensor_type().shape; }
  std::int64_t rank() const { return static_cast<std::int64_t>(shape().size()); }
  /// Null unless the value is a Constant.
  const Tensor* constant() const;

 private:
  Term term_;
  Type type_;
};

/// Collects one block in normal form. While it lives it is the thread's current builder, which `emit` and all
/// formulas add to; a builder made meanwhile collects a nested block and inherits the folder and the origin.
class Builder {
 public:
  /// May give the value of a call, whose type is known, without emitting it.
  using Folder = std::function<std::optional<Value>(const Call&, const Type&)>;

  Builder();
  explicit Builder(Folder folder);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  static Builder& current();

  /// Infers the type at once and throws on misuse. Symbols that the type rule made up are bound here.
  Value call(const OpDef* op, const std::vector<Value>& args, Attrs attrs = {});
  /// Binds any term of a known type. With `symbols`, or if `checked`, the binding is a checked one. An undefined
  /// dimension of a tensor, alone or in tuples, becomes a new symbol that is bound here.
  Value bind(Term value, Type type, std::vector<Expr> symbols = {}, bool checked = false);
  /// Adds a binding as it is.
  Value append(Binding binding);
  Value tuple(const std::vector<Value>& fields);
  /// The field itself if `tuple` was made by `tuple`.
  Value field(const Value& tuple, std::int64_t index);
  /// The Let of all that was emitted.
  Term finish(const Value& result);

  /// The call that gave `value`, in this block or an enclosing one; null if it came from elsewhere.
  const Call* producer(const Value& value) const;
  /// Likewise, but any term that `value` was bound to; empty if there is none.
  Term definition(const Value& value) const;

  /// Later calls carry this origin.
  void set_origin(std::string origin);
  const std::string& origin() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

template <class O>
Value emit(const O& op, const std::vector<Value>& args) {
  return Builder::current().call(op_of<O>(), args, attrs_of(op));
}

}  // namespace isomorph
