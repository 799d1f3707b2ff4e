#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "runtime/object.h"

namespace isomorph {

/// A fixed size or the name of a symbolic one. The name is empty if the model gives none.
using Dimension = std::variant<std::int64_t, std::string>;

/// Such as "[batch, 3, ?]".
std::string to_string(const std::vector<Dimension>& shape);

/// An input or output, as the model's user sees it.
struct ValueInfo {
  std::string name;
  Object::Kind kind = Object::Kind::tensor;     ///< A tensor, a sequence or a map; `none` for anything else.
  DType dtype = DType::f32;                     ///< Of the tensor, the sequence's tensors or the map's values.
  std::optional<std::vector<Dimension>> shape;  ///< Of a tensor whose rank is known.
  bool optional = false;                        ///< May be empty, or left out.
  DType key = DType::i64;                       ///< Of a map.
  /// An input's shape as the operators need it: sizes that must be equal share a name. Empty if that is not known.
  std::vector<Dimension> needed_shape;
};

/// Such as "f32[batch, 3, ?, ?]" or "sequence of i64".
std::string to_string(const ValueInfo& value);

struct Signature {
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<ValueInfo> overridable;  ///< Weights that a caller may feed instead, at the cost of a compile.
  std::map<std::string, std::string> metadata;
  std::vector<std::string> warnings;  ///< What the user should hear about the model, such as a newer opset.
};

}  // namespace isomorph
