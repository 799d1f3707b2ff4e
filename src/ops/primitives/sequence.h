#pragma once

#include "ir/builder.h"

// Sequences of tensors, and optional values. A sequence whose elements are known when it is emitted costs nothing:
// they are used directly. A position may be negative, counting from the end.

namespace isomorph {

Type sequence_type_of(const Type& element, DType dtype);
/// Whether a sequence is known to be empty, so that its element type says nothing.
bool is_empty(const SequenceType& type);

Value empty_sequence(DType dtype);
Value make_sequence(const std::vector<Value>& elements);

Expr sequence_length(const Value& sequence);
Value sequence_at(const Value& sequence, const Expr& position);
/// At the end, if there is no position.
Value sequence_insert(const Value& sequence, const Value& element, const std::optional<Expr>& position);
Value sequence_erase(const Value& sequence, const Expr& position);

Value concat_sequence(const Value& sequence, std::int64_t axis);
/// Joins the `length` elements along a new axis. If there are none, their unknown dimensions are 0.
Value stack_sequence(const Value& sequence, std::int64_t axis, const Expr& length);

// A chain gathers the elements of a sequence in constant time each.
Value empty_chain();
Value chain(const Value& links, const Value& element);
Value unchain(const Value& links, const Type& sequence_type);

/// What an optional type holds; any other type itself.
Type content_type(const Type& type);
Value empty_optional(const Type& content);
Value make_optional(const Value& content);
/// Any value but an empty optional has content.
Value has_content(const Value& x);
Value content_of(const Value& x);

}  // namespace isomorph
