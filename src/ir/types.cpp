#include "ir/types.h"

namespace isomorph {

const TensorType* as_tensor(const Type& type) {
  static const TensorType index_tensor{DType::i64, {}};
  return type.as<IndexType>() != nullptr ? &index_tensor : type.as<TensorType>();
}

std::string to_string(const TensorType& type) { return std::string(name_of(type.dtype)) + to_string(type.shape); }

}  // namespace isomorph
