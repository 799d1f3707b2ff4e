#include <string>
#include <string_view>
#include <unordered_map>

#include "runtime/builtins/arguments.h"

namespace isomorph {
namespace {

/// (tensors...) -> (table, positions of each tensor...). Equal strings get one position, and the empty one gets 0.
Object tabulate_strings(std::span<const Object> arguments) {
  std::int64_t capacity = 1;
  for (const Object& argument : arguments) capacity += argument.tensor().count();
  Tensor table = Tensor::allocate(DType::string, {capacity});
  std::vector<Object> results{table};
  std::unordered_map<std::string_view, std::int64_t> known{{"", 0}};
  for (const Object& argument : arguments) {
    results.emplace_back(map_elements<std::string>(argument.tensor(), DType::i64, [&](const std::string& text) {
      const auto [entry, is_new] = known.try_emplace(text, std::ssize(known));
      if (is_new) table.mutable_elements<std::string>()[entry->second] = text;
      return entry->second;
    }));
  }
  return {Object::Kind::tuple, std::move(results)};
}

/// (table, positions)
Object look_up_strings(std::span<const Object> arguments) {
  const auto table = arguments[0].tensor().elements<std::string>();
  return map_elements<std::int64_t>(arguments[1].tensor(), DType::string, [&](std::int64_t at) { return table[at]; });
}

const bool registered =
    register_builtin("tabulate_strings", tabulate_strings) && register_builtin("look_up_strings", look_up_strings);

}  // namespace
}  // namespace isomorph
