#include "runtime/engine.h"

namespace isomorph {

std::vector<Object> outputs_of(const Object& result) {
  if (result.kind() != Object::Kind::tuple) return {result};
  return {result.fields().begin(), result.fields().end()};
}

}  // namespace isomorph
