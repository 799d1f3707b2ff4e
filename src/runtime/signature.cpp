#include "runtime/signature.h"
#include "support/comma_list.h"

namespace isomorph {

std::string to_string(const std::vector<Dimension>& shape) {
  const auto spell = [](const Dimension& dimension) {
    const auto* name = std::get_if<std::string>(&dimension);
    return name == nullptr ? std::to_string(std::get<std::int64_t>(dimension)) : (name->empty() ? "?" : *name);
  };
  return '[' + comma_list(shape, spell) + ']';
}

std::string to_string(const ValueInfo& value) {
  std::string text = value.optional ? "optional " : "";
  if (value.kind == Object::Kind::none) return text + "object";
  if (value.kind == Object::Kind::sequence) text += "sequence of ";
  if (value.kind == Object::Kind::map) text += "map to ";
  text += name_of(value.dtype);
  return value.shape ? text + to_string(*value.shape) : text;
}

}  // namespace isomorph
