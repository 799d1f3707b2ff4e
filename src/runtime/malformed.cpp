#include "runtime/malformed.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "runtime/builtins/check.h"
#include "runtime/corner.h"
#include "support/comma_list.h"
#include "support/error.h"

namespace isomorph {
namespace {

/// The numbers of the sizes that one step depends on.
std::set<std::int64_t> sizes_behind(const vm::ScalarProgram& program, vm::Scalar last) {
  using vm::ScalarOp;
  std::set<std::int64_t> sizes;
  std::vector<bool> is_used(program.size());
  is_used[last] = true;
  for (std::int64_t position = last; position >= 0; --position) {
    const auto& [op, dtype, a, b, c] = program[position];
    if (!is_used[position] || op == ScalarOp::constant) continue;
    if (op == ScalarOp::symbol) {
      sizes.insert(a);
      continue;
    }
    is_used[a] = true;
    if (op == ScalarOp::select ||
        (op >= ScalarOp::add && op <= ScalarOp::bit_xor && op != ScalarOp::negate && op != ScalarOp::abs))
      is_used[b] = true;
    if (op == ScalarOp::select) is_used[c] = true;
  }
  return sizes;
}

/// Such an assertion stands for a general variant that is blocked, and counts only for the calls that need it.
bool refuses_all(const vm::Calculation& checks) {
  if (checks.assertions.size() != 1) return false;
  const vm::ScalarStep& condition = checks.scalars[checks.assertions[0].condition];
  return condition.op == vm::ScalarOp::constant && condition.a == 0;
}

/// Calls `visit` with each input's position and each number that it gives the checks.
void for_each_size(const Signature& signature, std::span<const Object> arguments, const auto& visit) {
  for (std::size_t position = 0; position < arguments.size(); ++position) {
    const ValueInfo& input = signature.inputs[position];
    if (input.kind != Object::Kind::tensor || input.optional) continue;
    const auto [whole, shape] = corner_of(arguments[position]);
    for (const std::int64_t size : shape) visit(position, size);
    if (input.dtype == DType::boolean) visit(position, whole.count() > 0 ? whole.integer_at(0) : 0);
  }
}

/// Such as `"x" is f32[3, 2]`, for each input that `condition` depends on.
std::string inputs_behind(vm::Scalar condition, const Executable& executable, std::span<const Object> arguments) {
  std::vector<std::size_t> owners;
  for_each_size(executable.signature, arguments,
                [&](std::size_t position, std::int64_t /*size*/) { owners.push_back(position); });
  std::set<std::size_t> involved;
  for (const std::int64_t size : sizes_behind(executable.input_checks.scalars, condition))
    involved.insert(owners[size]);
  return comma_list(involved, [&](std::size_t position) {
    const ValueInfo& input = executable.signature.inputs[position];
    return fmt::format("\"{}\" is {}", input.name, describe(input.dtype, corner_of(arguments[position]).shape));
  });
}

}  // namespace

void refuse_if_malformed(const Executable& executable, std::span<const Object> arguments) {
  const vm::Calculation& checks = executable.input_checks;
  if (checks.assertions.empty() || refuses_all(checks)) return;
  Extents sizes;
  sizes.reserve(4 * arguments.size());
  for_each_size(executable.signature, arguments,
                [&](std::size_t /*position*/, std::int64_t size) { sizes.push_back(size); });
  std::vector<std::int64_t> values;
  evaluate(checks.scalars, sizes.data(), values);
  try {
    expect_assertions(checks, values);
  } catch (const Error& error) {
    const auto failed =
        std::ranges::find_if(checks.assertions, [&](const vm::Assertion& each) { return values[each.condition] == 0; });
    Diagnostic problem = error.diagnostic();
    if (const std::string inputs = inputs_behind(failed->condition, executable, arguments); !inputs.empty())
      problem.remedy += ": " + inputs;
    fail(problem);
  }
}

void refuse_if_general_is_blocked(const Executable& executable) {
  const vm::Calculation& checks = executable.input_checks;
  if (refuses_all(checks)) fail_check(checks.assertions[0].message, {});
}

}  // namespace isomorph
