#include "runtime/builtins/check.h"

#include <vector>

#include "runtime/builtin.h"
#include "support/error.h"

namespace isomorph {

void fail_check(std::string_view message, std::span<const std::string> sizes) {
  std::string cause;
  for (const std::string& size : sizes) {
    const std::size_t hole = message.find("{}");
    if (hole == std::string_view::npos) break;
    cause.append(message.substr(0, hole)).append(size);
    message.remove_prefix(hole + 2);
  }
  fail({.code = ErrorCode::shape_mismatch,
        .cause = cause.append(message),
        .remedy = "check that the inputs have the sizes that the model was made for"});
}

namespace {

/// (condition, assumed, message, sizes)
Object check(std::span<const Object> arguments) {
  if (arguments[0].tensor().integer_at(0) != 0) return {Object::Kind::tuple, {}};
  if (arguments[1].tensor().integer_at(0) != 0) {
    fail({.code = ErrorCode::broken_assumption,
          .cause = "the sizes are not as the compiler assumed",
          .remedy = "run the general variant of the program"});
  }
  const Tensor& numbers = arguments[3].tensor();
  std::vector<std::string> sizes;
  for (std::int64_t i = 0; i < numbers.count(); ++i) sizes.push_back(std::to_string(numbers.integer_at(i)));
  fail_check(arguments[2].tensor().elements<std::string>()[0], sizes);
}

const bool registered = register_builtin("check", check);

}  // namespace

}  // namespace isomorph
