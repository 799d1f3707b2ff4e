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

}  // namespace

void refuse_if_malformed(const Executable& executable, const Feeds& feeds) {
  const vm::Calculation& checks = executable.input_checks;
  if (checks.assertions.empty()) return;
  Extents sizes;
  std::vector<const ValueInfo*> owners;
  for (const ValueInfo& input : executable.signature.inputs) {
    if (input.kind != Object::Kind::tensor || input.optional) continue;
    const auto [whole, shape] = corner_of(feeds.argument_for(input));
    sizes.insert(sizes.end(), shape.begin(), shape.end());
    if (input.dtype == DType::boolean) sizes.push_back(whole.count() > 0 ? whole.integer_at(0) : 0);
    owners.resize(sizes.size(), &input);
  }
  std::vector<std::int64_t> values;
  evaluate(checks.scalars, sizes.data(), values);
  try {
    expect_assertions(checks, values);
  } catch (const Error& error) {
    const auto failed =
        std::ranges::find_if(checks.assertions, [&](const vm::Assertion& each) { return values[each.condition] == 0; });
    std::set<const ValueInfo*> involved;
    for (const std::int64_t size : sizes_behind(checks.scalars, failed->condition)) involved.insert(owners[size]);
    Diagnostic problem = error.diagnostic();
    if (!involved.empty()) {
      problem.remedy += ": " + comma_list(involved, [&](const ValueInfo* input) {
                          return fmt::format("\"{}\" is {}", input->name,
                                             describe(input->dtype, corner_of(feeds.argument_for(*input)).shape));
                        });
    }
    fail(problem);
  }
}

}  // namespace isomorph
