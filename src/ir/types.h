#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "expr/expr.h"
#include "ir/term.h"

namespace isomorph {

struct TensorType {
  static constexpr std::string_view kind_name = "tensor_type";
  DType dtype;
  Shape shape;
};

/// An i64 tensor of rank 0 that holds `value`. A checked binding to this type reads a tensor into a symbol.
struct IndexType {
  static constexpr std::string_view kind_name = "index_type";
  Expr value;
};

struct TupleType {
  static constexpr std::string_view kind_name = "tuple_type";
  std::vector<Type> fields;
};

/// Tensors of one data type, whose ranks and sizes may differ. `element` is a tensor type, a map type or, where the
/// rank is unknown, an object type; a dimension that is not the same in all of them is an undefined Expr.
struct SequenceType {
  static constexpr std::string_view kind_name = "sequence_type";
  DType dtype;
  Type element;
};

struct OptionalType {
  static constexpr std::string_view kind_name = "optional_type";
  Type element;
};

struct MapType {
  static constexpr std::string_view kind_name = "map_type";
  DType key;
  DType value;
};

/// Any value at all.
struct ObjectType {
  static constexpr std::string_view kind_name = "object_type";
};

/// The tensor type that `type` is, or i64[] for an IndexType; otherwise null.
const TensorType* as_tensor(const Type& type);

/// Such as "f32[batch, 3]".
std::string to_string(const TensorType& type);

}  // namespace isomorph
