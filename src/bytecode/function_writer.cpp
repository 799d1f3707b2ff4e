#include "bytecode/function_writer.h"

#include <fmt/core.h>

#include <utility>

namespace isomorph {

using vm::Opcode;

FunctionWriter::FunctionWriter(Assembler& assembler, std::string name, const std::vector<Term>& parameters)
    : assembler_(assembler), function_{std::move(name), static_cast<std::int32_t>(parameters.size())} {
  places(parameters);
}

vm::Operand FunctionWriter::place(const Term& atom) {
  if (atom.as<Constant>() != nullptr) return assembler_.constant(atom);
  const auto [entry, is_new] = registers_.try_emplace(atom);
  if (is_new) entry->second = new_register();
  return entry->second;
}

std::vector<vm::Operand> FunctionWriter::places(std::span<const Term> atoms) {
  std::vector<vm::Operand> operands;
  for (const Term& atom : atoms) operands.push_back(place(atom));
  return operands;
}

std::int32_t FunctionWriter::emit(vm::Instruction instruction) {
  const std::int32_t position = here();
  function_.code.push_back(std::move(instruction));
  return position;
}

std::int32_t FunctionWriter::here() {
  flush_checks();
  return static_cast<std::int32_t>(function_.code.size());
}

void FunctionWriter::land(std::int32_t position) {
  const std::int32_t destination = here();
  function_.code[position].index = destination;
}

vm::Operand FunctionWriter::field(vm::Operand object, std::int64_t index) {
  const std::int32_t result = new_register();
  emit({Opcode::field, {result}, {object}, static_cast<std::int32_t>(index)});
  return result;
}

vm::Operand FunctionWriter::sizes(std::span<const Expr> values, int rank) {
  const std::int32_t result = new_register();
  emit({Opcode::sizes, {result}, {}, calculation(values), rank});
  return result;
}

std::int32_t FunctionWriter::calculation(std::span<const Expr> results) {
  ScalarCompiler scalars(slots_);
  std::vector<vm::Scalar> steps = scalars.values(results);
  return assembler_.calculation({.scalars = scalars.program(), .results = std::move(steps)});
}

void FunctionWriter::run(EmittedSchedule emitted) {
  for (const RegionBuffer& buffer : emitted.buffers) {
    if (buffer.becomes) emit({Opcode::move, {place(buffer.becomes)}, {place(buffer.term)}});
  }
  const auto locate = [&](const Term& atom) { return place(atom); };
  emit({.opcode = Opcode::run, .index = assembler_.schedule(std::move(emitted), slots_, locate)});
}

void FunctionWriter::check(const Check& check, const std::string& origin) {
  const vm::Scalar condition = checked_scalars_.value(check.condition);
  if (!conditions_.insert(condition).second) return;
  assertions_.push_back({condition, check.assumed, check.message, checked_scalars_.values(check.sizes), origin});
}

void FunctionWriter::flush_checks() {
  if (assertions_.empty()) return;
  const std::int32_t number = assembler_.calculation({checked_scalars_.program(), std::exchange(assertions_, {})});
  function_.code.push_back({.opcode = Opcode::check, .index = number});
  checked_scalars_ = ScalarCompiler(slots_);
  conditions_.clear();
}

void FunctionWriter::read(const Expectation& expectation, std::vector<Reading>& readings) {
  const auto& [value, type, origin] = expectation;
  if (const auto* tuple = type.as<TupleType>()) {
    for (std::int64_t index = 0; const Type& part : tuple->fields) {
      const vm::Operand item = field(value, index++);
      read({item, part, origin}, readings);
      emit({Opcode::release, {item}});
    }
    return;
  }
  const TensorType* tensor = as_tensor(type);
  if (tensor == nullptr) return;
  vm::Instruction instruction{Opcode::read_shape, {}, {value}, 0, static_cast<std::int32_t>(tensor->dtype), {origin}};
  const auto add = [&](const Expr& expected, std::string subject) {
    instruction.results.push_back(function_.sizes);
    if (expected.defined()) readings.push_back({expected, function_.sizes, std::move(subject), origin});
    ++function_.sizes;
  };
  if (const auto* index = type.as<IndexType>()) {
    instruction.opcode = Opcode::read_index;
    add(index->value, "an integer");
  }
  for (const Expr& extent : tensor->shape) add(extent, fmt::format("axis {} of a tensor", instruction.results.size()));
  emit(std::move(instruction));
}

void FunctionWriter::expect(const std::vector<Expectation>& expectations, const std::vector<Expr>& symbols,
                            bool assumed) {
  std::vector<Reading> readings;
  for (const Expectation& expectation : expectations) read(expectation, readings);
  std::unordered_set<const ExprNode*> unbound;
  for (const Expr& symbol : symbols) unbound.insert(symbol.node());
  std::vector<Reading> others;
  for (Reading& reading : readings) {
    if (unbound.erase(reading.expected.node()) != 0) {
      slots_[reading.expected.node()] = reading.slot;
    } else {
      others.push_back(std::move(reading));
    }
  }
  for (const auto& [expected, slot, subject, origin] : others) {
    const std::vector sizes{checked_scalars_.size(slot), checked_scalars_.value(expected)};
    assertions_.push_back(
        {checked_scalars_.equal(sizes[0], sizes[1]), assumed, subject + " is {}, but must be {}", sizes, origin});
  }
}

}  // namespace isomorph
