#include "ir/types.h"

namespace isomorph {

const TensorType* as_tensor(const Type& type) {
  static const TensorType index_tensor{DType::i64, {}};
  return type.as<IndexType>() != nullptr ? &index_tensor : type.as<TensorType>();
}

std::string to_string(const TensorType& type) {
  std::string text = std::string(name_of(type.dtype)) + "[";
  for (const Expr& dimension : type.shape) {
    if (&dimension != type.shape.data()) text += ", ";
    text += dimension.defined() ? to_string(dimension) : "?";
  }
  return text + "]";
}

}  // namespace isomorph
