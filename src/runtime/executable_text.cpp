#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "runtime/executable.h"
#include "support/comma_list.h"

namespace isomorph {
namespace {

using vm::Opcode;

constexpr std::array<std::string_view, 19> opcode_names{
    "move",         "release", "run",     "builtin", "check", "sizes",       "reshape",         "read_shape",
    "read_index",   "make",    "field",   "assign",  "jump",  "jump_unless", "jump_unless_tag", "call",
    "call_closure", "return",  "no_match"};
constexpr std::array<std::string_view, 8> kind_names{"none", "tensor", "tuple",   "sequence",
                                                     "map",  "data",   "closure", "reference"};

std::string place(vm::Operand operand) {
  return operand < 0 ? fmt::format("c{}", ~operand) : fmt::format("r{}", operand);
}

std::string formulas(const vm::ScalarProgram& scalars, const std::vector<vm::Scalar>& steps) {
  return comma_list(steps, [&](vm::Scalar step) { return to_string(scalars, step); });
}

/// Names come from the model, and must not break the line.
std::string comment(const std::vector<std::string>& origins) {
  std::string text = comma_list(origins);
  std::ranges::replace_if(text, [](unsigned char character) { return character < ' '; }, ' ');
  return text.empty() ? text : "  // " + text;
}

/// What an instruction's `index` and `tag` mean.
std::string detail(const vm::Program& program, const vm::Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::run: return fmt::format(" schedule {}", instruction.index);
    case Opcode::builtin: return " " + program.builtins[instruction.index];
    case Opcode::check: {
      const vm::Calculation& calculation = program.calculations[instruction.index];
      return " " + comma_list(calculation.assertions, [&](const vm::Assertion& assertion) {
               return (assertion.assumed ? "assume " : "") + to_string(calculation.scalars, assertion.condition);
             });
    }
    case Opcode::sizes:
    case Opcode::reshape: {
      const vm::Calculation& calculation = program.calculations[instruction.index];
      return fmt::format(" [{}]", formulas(calculation.scalars, calculation.results));
    }
    case Opcode::read_shape: return fmt::format(" {}", name_of(static_cast<DType>(instruction.tag)));
    case Opcode::make: return fmt::format(" {} {}", kind_names.at(instruction.index), instruction.tag);
    case Opcode::jump_unless_tag: return fmt::format(" {} to {}", instruction.tag, instruction.index);
    case Opcode::jump:
    case Opcode::jump_unless: return fmt::format(" to {}", instruction.index);
    case Opcode::call: return " " + program.functions[instruction.index].name;
    case Opcode::field: return fmt::format(" {}", instruction.index);
    default: return "";
  }
}

std::string function_text(const vm::Program& program, const vm::Function& function) {
  std::string text;
  for (std::size_t position = 0; const vm::Instruction& instruction : function.code) {
    const bool gives_sizes = instruction.opcode == Opcode::read_shape || instruction.opcode == Opcode::read_index;
    std::string results = comma_list(instruction.results,
                                     [&](int number) { return fmt::format("{}{}", gives_sizes ? 's' : 'r', number); });
    std::string operands = comma_list(instruction.operands, place);
    if (instruction.opcode == Opcode::release) results.swap(operands);
    text += fmt::format("  {:>3}  {}{}{}{}{}{}{}\n", position++, results, results.empty() ? "" : " = ",
                        opcode_names.at(static_cast<int>(instruction.opcode)), detail(program, instruction),
                        operands.empty() ? "" : " ", operands, comment(instruction.origins));
  }
  return text;
}

std::string schedule_text(const vm::Schedule& schedule) {
  const auto buffer_name = [&](std::int32_t number) {
    const vm::Buffer& buffer = schedule.buffers[number];
    return buffer.kind == vm::Buffer::Kind::temporary ? fmt::format("t{}", number) : place(buffer.place);
  };
  const auto argument_text = [&](const vm::Argument& argument) {
    const std::string value = to_string(schedule.scalars, argument.value);
    if (argument.buffer < 0) return value;
    return buffer_name(argument.buffer) + (value == "0" ? "" : " + " + value);
  };
  std::string text;
  for (std::int32_t number = 0; const vm::Buffer& buffer : schedule.buffers) {
    const std::string name = buffer_name(number++);
    if (buffer.kind == vm::Buffer::Kind::result) {
      text += fmt::format("  {}: {}[{}]\n", name, name_of(buffer.dtype), formulas(schedule.scalars, buffer.shape));
    } else if (buffer.kind == vm::Buffer::Kind::temporary) {
      text += fmt::format("  {}: {} bytes\n", name, to_string(schedule.scalars, buffer.bytes));
    }
  }
  auto staged = schedule.staged.begin();
  for (std::int32_t position = 0; const vm::Launch& launch : schedule.launches) {
    std::string tasks = to_string(schedule.scalars, launch.tasks);
    if (staged != schedule.staged.end() && staged->launch == position) {
      tasks +=
          fmt::format(", or from {} threads on in stages of {}", to_string(schedule.scalars, staged->least_threads),
                      formulas(schedule.scalars, staged->tasks));
      ++staged;
    }
    ++position;
    text += fmt::format("  launch k{}({}) {}, tasks {}{}\n", launch.kernel, comma_list(launch.arguments, argument_text),
                        launch.method, tasks, comment(launch.origins));
  }
  return text;
}

}  // namespace

std::string to_string(const Executable& executable) {
  const vm::Program& program = executable.program;
  std::string text = fmt::format("target {}\nkernels: {}\n", executable.target, program.kernels.size());
  for (std::size_t number = 0; const vm::Function& function : program.functions) {
    text += fmt::format("\nfunction {} {}, arity {}\n{}", number++, function.name, function.arity,
                        function_text(program, function));
  }
  for (std::size_t number = 0; const vm::Schedule& schedule : program.schedules) {
    text += fmt::format("\nschedule {}\n{}", number++, schedule_text(schedule));
  }
  text += fmt::format("\nconstants: {}\n", executable.constants.size());
  for (std::size_t number = 0; const Tensor& constant : executable.constants) {
    text +=
        fmt::format("  c{}: {} {}\n", number++, describe(constant.dtype(), constant.shape()), constant.digest().hex());
  }
  return text;
}

}  // namespace isomorph
