#include "ir/adt.h"

#include <fmt/core.h>

#include "support/error.h"

namespace isomorph {

const Module& as_module(const Term& term) {
  if (term.as<Module>() == nullptr) {
    fail({.code = ErrorCode::bad_input, .cause = "this term is no module", .remedy = "put the function in a module"});
  }
  return *term.as<Module>();
}

const TypeData& find_type_data(const Module& module, const std::string& name) {
  const auto found = module.types.find(name);
  if (found == module.types.end() || found->second.as<TypeData>() == nullptr) {
    fail({.code = ErrorCode::type_mismatch,
          .cause = fmt::format("the module defines no data type {}", name),
          .remedy = "add its definition to the module; List and Option come with the prelude"});
  }
  return *found->second.as<TypeData>();
}

std::int64_t tag_of(const Module& module, const Constructor& constructor) {
  for (std::int64_t tag = 0; const Term& term : find_type_data(module, constructor.type_name).constructors) {
    if (const auto* known = term.as<Constructor>(); known != nullptr && known->name == constructor.name) return tag;
    ++tag;
  }
  fail({.code = ErrorCode::type_mismatch,
        .cause = fmt::format("the data type {} has no constructor {}", constructor.type_name, constructor.name),
        .remedy = "use one of the constructors in its definition"});
}

}  // namespace isomorph
