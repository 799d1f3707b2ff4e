#include "bytecode/assembler.h"

#include <algorithm>

namespace isomorph {
namespace {

template <class T>
std::int32_t append(std::vector<T>& items, T item) {
  items.push_back(std::move(item));
  return static_cast<std::int32_t>(items.size() - 1);
}

}  // namespace

vm::Operand Assembler::constant(const Term& term) {
  const auto [entry, is_new] = constants_.try_emplace(StructuralKey(term));
  if (is_new) entry->second = append(bytecode_.constants, term.as<Constant>()->tensor);
  return ~entry->second;
}

std::int32_t Assembler::kernel(Kernel kernel) {
  const auto [entry, is_new] = kernels_.try_emplace(StructuralKey::of_encoding(encode(kernel)));
  if (is_new) entry->second = append(bytecode_.kernels, std::move(kernel));
  return entry->second;
}

std::int32_t Assembler::builtin(const std::string& name) {
  std::vector<std::string>& names = bytecode_.program.builtins;
  const auto found = std::ranges::find(names, name);
  return found != names.end() ? static_cast<std::int32_t>(found - names.begin()) : append(names, name);
}

std::int32_t Assembler::calculation(vm::Calculation calculation) {
  return append(bytecode_.program.calculations, std::move(calculation));
}

std::int32_t Assembler::schedule(EmittedSchedule emitted, const SymbolSlots& slots,
                                 const std::function<vm::Operand(const Term&)>& place) {
  ScalarCompiler scalars(slots);
  vm::Schedule schedule;
  for (const RegionBuffer& buffer : emitted.buffers) {
    const TensorType& type = buffer.type;
    schedule.buffers.push_back({.kind = buffer.kind,
                                .bytes = scalars.value(product(type.shape) * size_of(type.dtype)),
                                .place = buffer.term ? place(buffer.term) : 0,
                                .dtype = type.dtype,
                                .shape = scalars.values(type.shape)});
  }
  for (Launch& launch : emitted.launches) {
    std::vector<vm::Argument> arguments;
    for (const auto& [value, buffer] : launch.arguments) {
      arguments.push_back({scalars.argument(value), static_cast<std::int32_t>(buffer)});
    }
    if (!launch.stages.empty()) {
      schedule.staged.push_back({static_cast<std::int32_t>(schedule.launches.size()), scalars.values(launch.stages),
                                 scalars.value(launch.least_threads_for_stages), scalars.value(launch.shared_bytes)});
    }
    schedule.launches.push_back({kernel(std::move(launch.kernel)),
                                 std::move(arguments),
                                 scalars.value(launch.tasks),
                                 scalars.value(launch.run),
                                 scalars.value(launch.scratch_bytes),
                                 {scalars.value(launch.flops), scalars.value(launch.bytes)},
                                 std::move(launch.method),
                                 std::move(launch.origins)});
    schedule.faultless = launch.may_fault ? 0 : schedule.faultless + 1;
  }
  schedule.scalars = scalars.program();
  return append(bytecode_.program.schedules, std::move(schedule));
}

Bytecode Assembler::finish(std::vector<vm::Function> functions) {
  bytecode_.program.functions = std::move(functions);
  return std::move(bytecode_);
}

}  // namespace isomorph
