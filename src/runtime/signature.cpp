#include "runtime/signature.h"
#include "support/comma_list.h"

namespace isomorph {

std::string to_string(const ValueInfo& value) {
  std::string text = value.optional ? "optional " : "";
  if (value.kind == Object::Kind::none) return text + "object";
  if (value.kind == Object::Kind::sequence) text += "sequence of ";
  if (value.kind == Object::Kind::map) text += "map to ";
  text += name_of(value.dtype);
  if (!value.shape) return text;
  const auto spell = [](const Dimension& dimension) {
    const auto* name = std::get_if<std::string>(&dimension);
    return name == nullptr ? std::to_string(std::get<std::int64_t>(dimension)) : (name->empty() ? "?" : *name);
  };
  return text + '[' + comma_list(*value.shape, spell) + ']';
}

}  // namespace isomorph
