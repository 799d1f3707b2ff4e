#include "data_flow.h"

#include <fmt/core.h>

#include <unordered_set>

#include "runtime/engine.h"
#include "runtime/schedule_runner.h"
#include "schedule_memory.h"

namespace isomorph::cli {
namespace {

using vm::Opcode;
using BufferKind = vm::Buffer::Kind;

/// The first of `values_`, which nothing wrote: a constant, a size, or an empty register.
constexpr std::size_t unwritten = 0;

std::string shape_text(const Object& object) {
  switch (object.kind()) {
    case Object::Kind::tensor: return describe(object.tensor().dtype(), object.tensor().shape());
    case Object::Kind::sequence: return fmt::format("sequence of {}", object.fields().size());
    case Object::Kind::map: return "map";
    case Object::Kind::none: return "none";
    default: return "object";
  }
}

/// Of each tensor in a tuple, or of the object itself.
std::vector<std::string> shapes_text(const Object& object) {
  std::vector<std::string> shapes;
  for (const Object& part : outputs_of(object)) shapes.push_back(shape_text(part));
  return shapes;
}

}  // namespace

DataFlow::Node DataFlow::node_at(const void* site) const {
  const auto found = nodes_.find(site);
  return found != nodes_.end() ? found->second : Node();
}

void DataFlow::started(const Executable& executable, const std::vector<Object>& arguments) {
  executable_ = &executable;
  values_ = {Value()};
  calls_.clear();
  std::vector<ValueId> inputs;
  for (const ValueInfo& input : signature().inputs) {
    nodes_[&input].writes = {shape_text(arguments[inputs.size()])};
    inputs.push_back(add({.writers = {&input}}));
  }
  enter(nullptr, inputs);
}

void DataFlow::executed(const vm::Instruction& instruction, const vm::Frame& frame) {
  std::vector<ValueId> operands = values_in(instruction.operands);
  const auto result = [&](std::size_t position) -> ValueId& {
    return calls_.back().registers[instruction.results[position]];
  };
  switch (instruction.opcode) {
    case Opcode::move:
    case Opcode::reshape:
      for (std::size_t i = 0; i < operands.size(); ++i) result(i) = operands[i];
      return;
    case Opcode::run: return run(executable_->program.schedules[instruction.index], frame);
    case Opcode::builtin: result(0) = call_builtin(instruction, frame); return;
    case Opcode::make: result(0) = add({.fields = std::move(operands)}); return;
    case Opcode::field: result(0) = field_of(operands[0], instruction.index); return;
    case Opcode::assign: values_[operands[0]].fields = {operands[1]}; return;
    case Opcode::call: return enter(&instruction, operands);
    case Opcode::call_closure: {
      std::vector<ValueId> arguments = values_[operands[0]].fields;
      arguments.insert(arguments.end(), operands.begin() + 1, operands.end());
      return enter(&instruction, arguments);
    }
    case Opcode::give:
      return calls_.size() > 1 ? leave(operands[0]) : finish(operands[0], frame[instruction.operands[0]]);
    default: return;
  }
}

DataFlow::ValueId DataFlow::add(Value value) {
  values_.push_back(std::move(value));
  return values_.size() - 1;
}

DataFlow::ValueId DataFlow::field_of(ValueId value, std::size_t index) const {
  return index < values_[value].fields.size() ? values_[value].fields[index] : value;
}

std::vector<DataFlow::ValueId> DataFlow::values_in(const std::vector<vm::Operand>& operands) {
  std::vector<ValueId> values;
  for (const vm::Operand operand : operands) values.push_back(calls_.back().registers[operand]);
  return values;
}

void DataFlow::read(Node& reader, std::vector<ValueId> pending) const {
  std::unordered_set<ValueId> seen;
  while (!pending.empty()) {
    const ValueId next = pending.back();
    pending.pop_back();
    if (!seen.insert(next).second) continue;
    reader.sources.insert(values_[next].writers.begin(), values_[next].writers.end());
    pending.insert(pending.end(), values_[next].fields.begin(), values_[next].fields.end());
  }
}

void DataFlow::enter(const vm::Instruction* instruction, const std::vector<ValueId>& arguments) {
  Call& call = calls_.emplace_back(Call{instruction});
  for (vm::Operand place = 0; const ValueId argument : arguments) call.registers[place++] = argument;
}

void DataFlow::leave(ValueId result) {
  const std::int32_t place = calls_.back().instruction->results[0];
  calls_.pop_back();
  calls_.back().registers[place] = result;
}

void DataFlow::finish(ValueId result, const Object& object) {
  const std::vector<Object> outputs = outputs_of(object);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Node& node = nodes_[&signature().outputs.at(i)];
    node.reads = {shape_text(outputs[i])};
    read(node, {object.kind() == Object::Kind::tuple ? field_of(result, i) : result});
  }
}

DataFlow::ValueId DataFlow::call_builtin(const vm::Instruction& instruction, const vm::Frame& frame) {
  const auto [entry, is_new] = nodes_.try_emplace(&instruction);
  Node& node = entry->second;
  read(node, values_in(instruction.operands));
  if (is_new) {
    for (const vm::Operand operand : instruction.operands) {
      if (operand >= 0) node.reads.push_back(shape_text(frame[operand]));
    }
    node.writes = shapes_text(frame[instruction.results[0]]);
  }
  return add({.writers = {&instruction}});
}

void DataFlow::run(const vm::Schedule& schedule, const vm::Frame& frame) {
  const ScheduleMemory memory(schedule, frame.sizes);
  for (const vm::Launch& each : schedule.launches) {
    if (memory.runs(each)) launch(each, memory);
  }
  for (std::int32_t number = 0; const vm::Buffer& buffer : schedule.buffers) {
    const std::vector<const vm::Launch*> writers = memory.writers_of(number++);
    if (buffer.kind != BufferKind::result && buffer.kind != BufferKind::updated) continue;
    // An updated tensor stays the same value, because another register holds it too.
    ValueId& held = calls_.back().registers[buffer.place];
    if (buffer.kind == BufferKind::result || held == unwritten) held = add({});
    values_[held] = {.writers = {writers.begin(), writers.end()}};
  }
}

void DataFlow::launch(const vm::Launch& launch, const ScheduleMemory& memory) {
  const auto [entry, is_new] = nodes_.try_emplace(&launch);
  Node& node = entry->second;
  for (const vm::Argument& argument : launch.arguments) {
    if (argument.buffer < 0) continue;
    const auto& [buffer, writes, is_part, sources] = memory.use_of(launch, argument);
    node.sources.insert(sources.begin(), sources.end());
    const bool is_input = buffer.kind == BufferKind::input;
    if (is_input || (buffer.kind == BufferKind::updated && writes)) read(node, values_in({buffer.place}));
    if (!is_new) continue;
    std::vector<std::string>& shapes =
        writes ? node.writes : (is_input && buffer.place < 0 ? node.weights : node.reads);
    shapes.push_back((is_part ? "part of " : "") + memory.shape_text(buffer));
  }
}

}  // namespace isomorph::cli
