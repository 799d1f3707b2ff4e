#include "runtime/builtins/check.h"

#include <vector>

#include "runtime/builtins/arguments.h"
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

void fail_check(bool assumed, std::string_view message, std::span<const std::int64_t> sizes) {
  if (assumed) {
    fail({.code = ErrorCode::broken_assumption,
          .cause = "the sizes are not as the compiler assumed",
          .remedy = "run the general variant of the program"});
  }
  std::vector<std::string> texts;
  for (const std::int64_t size : sizes) texts.push_back(std::to_string(size));
  fail_check(message, texts);
}

void expect_assertions(const vm::Calculation& calculation, std::span<const std::int64_t> values) {
  for (const vm::Assertion& assertion : calculation.assertions) {
    if (values[assertion.condition] != 0) continue;
    Extents sizes;
    for (const vm::Scalar size : assertion.sizes) sizes.push_back(values[size]);
    try {
      fail_check(assertion.assumed, assertion.message, sizes);
    } catch (const Error& error) {
      throw error.at(assertion.origin);
    }
  }
}

namespace {

/// (condition, assumed, message, sizes)
Object check(std::span<const Object> arguments) {
  if (arguments[0].tensor().integer_at(0) != 0) return {Object::Kind::tuple, {}};
  fail_check(flag_of(arguments[1]), only<std::string>(arguments[2]), arguments[3].tensor().elements<std::int64_t>());
}

const bool registered = register_builtin("check", check);

}  // namespace

}  // namespace isomorph
