#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "ir/attrs.h"
#include "ir/types.h"

namespace isomorph {

class Value;

/// A tensor as a formula sees it: a type, and a way to read one element. Fusion is the composition of views.
struct View {
  TensorType type;
  std::function<Expr(const Index&)> read;

  Expr operator()(const Index& at) const { return read(at); }
  const Shape& shape() const { return type.shape; }
  DType dtype() const { return type.dtype; }
};

using Views = std::span<const View>;

/// How a formula reads its operands, which decides what it may be fused with.
enum class Access : std::uint8_t {
  elementwise,  ///< Each operand at the result's own index, broadcast as in NumPy where a dimension is the constant 1.
  view,         ///< One element of one operand, unchanged, at a position that the index alone decides.
  gather,       ///< About one element of each operand, anywhere.
  window,       ///< Many elements: reductions, pooling, contractions, interpolation.
};

/// An operator: a type rule, and exactly one of a formula, a builtin or a body.
struct OpDef {
  std::string name;
  /// Throws an Error on misuse. A symbol in the result that no operand or attribute has is bound at run time.
  std::function<Type(const Attrs&, std::span<const Type>)> infer;

  /// The formula for one element of the result.
  std::function<Expr(const Attrs&, const Index&, Views)> element;
  Access access = Access::window;

  /// The routine in runtime/builtins.
  std::string builtin;
  /// Whether a call is kept, in order, though nothing uses it, and is never folded or merged.
  bool has_effect = false;

  /// A composite: emits the operator in terms of others.
  std::function<Value(const Attrs&, std::span<const Value>)> body;

  /// The names of the attributes, in field order.
  std::vector<std::string_view> fields;
};

/// Adds `def` to the table, for good.
const OpDef* register_op(OpDef def);
/// Null if there is none.
const OpDef* find_op(std::string_view name);
/// Every operator, sorted by name.
std::vector<const OpDef*> all_ops();
/// The shared Operator node.
const Term& operator_term(const OpDef* def);

}  // namespace isomorph
