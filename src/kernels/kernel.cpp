#include "kernels/kernel.h"

#include <fmt/core.h>

#include <array>
#include <bit>

#include "support/fields.h"
#include "support/integers.h"

namespace isomorph {
namespace {

constexpr auto step_names = std::to_array<std::string_view>(
    {"constant", "scalar", "pointer", "scratch", "begin",  "end",       "compute", "dot",      "convert",
     "look_up",  "splat",  "iota",    "shuffle", "any",    "load",      "store",   "prefetch", "evict",
     "declare",  "read",   "write",   "loop",    "branch", "otherwise", "close",   "fault"});
static_assert(step_names.size() == static_cast<std::size_t>(Step::fault) + 1);

/// Numbers take seven bits a byte; lists are preceded by their length; structures are their fields.
template <class T>
void append(std::string& bytes, const T& value) {
  if constexpr (std::is_scalar_v<T>) {
    append_varint(bytes, static_cast<std::uint64_t>(value));
  } else if constexpr (std::is_aggregate_v<T>) {
    for_each_field(value, [&](const auto& field) { append(bytes, field); });
  } else {
    append(bytes, value.size());
    for (const auto& element : value) append(bytes, element);
  }
}

bool has_value(Step step) {
  return step < Step::store || step == Step::declare || step == Step::read || step == Step::loop;
}

std::string to_string(const Instruction& instruction, std::size_t number) {
  std::string text;
  if (has_value(instruction.step)) {
    text = fmt::format("%{}: {}", number, name_of(instruction.dtype));
    if (instruction.lanes != 1) text += fmt::format("x{}", instruction.lanes);
    text += " = ";
  }
  text += instruction.step == Step::compute ? name_of(instruction.op)
                                            : step_names.at(static_cast<std::size_t>(instruction.step));
  for (const std::int32_t operand : instruction.operands) text += fmt::format(" %{}", operand);
  for (const std::int32_t lane : instruction.pattern) text += fmt::format(" {}", lane);
  if (instruction.step == Step::constant && is_float(instruction.dtype)) {
    text += fmt::format(" {}", std::bit_cast<double>(instruction.immediate));
  } else if (instruction.step <= Step::pointer) {
    text += fmt::format(" {}", instruction.immediate);
  } else if (instruction.immediate != 0) {
    text += fmt::format(" [{}]", instruction.immediate);
  }
  return text;
}

}  // namespace

std::string encode(const Kernel& kernel) {
  std::string bytes;
  append(bytes, kernel);
  return bytes;
}

std::string to_string(const Kernel& kernel) {
  std::string text;
  std::size_t depth = 0;
  for (std::size_t number = 0; number < kernel.code.size(); ++number) {
    const Step step = kernel.code[number].step;
    if (depth > 0 && (step == Step::otherwise || step == Step::close)) --depth;
    text += std::string(2 * depth, ' ') + to_string(kernel.code[number], number) + '\n';
    if (step == Step::loop || step == Step::branch || step == Step::otherwise) ++depth;
  }
  return text;
}

}  // namespace isomorph
