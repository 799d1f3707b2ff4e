#include "runtime/builtin.h"

#include <map>
#include <string>

#include "support/error.h"

namespace isomorph {
namespace {

std::map<std::string, Builtin, std::less<>>& table() {
  static std::map<std::string, Builtin, std::less<>> routines;
  return routines;
}

}  // namespace

bool register_builtin(std::string_view name, Builtin routine) {
  ensure(table().emplace(name, routine).second, "two builtins are named " + std::string(name));
  return true;
}

Builtin find_builtin(std::string_view name) {
  const auto found = table().find(name);
  return found != table().end() ? found->second : nullptr;
}

}  // namespace isomorph
