#pragma once

#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/executable.h"
#include "runtime/profile.h"

namespace isomorph::cli {

class ScheduleMemory;

/// Learns, by following one run, which kernels and builtins read what others wrote. It needs only the program, so it
/// serves a .iso file too.
class DataFlow final : public vm::Observer {
 public:
  /// A launch, a call of a builtin, or an input or output of the model. It is known by its site: that of its
  /// ProfileEvent, or its ValueInfo. Shapes are those of its first call.
  struct Node {
    std::vector<std::string> reads;
    std::vector<std::string> weights;
    std::vector<std::string> writes;
    std::set<const void*> sources;  ///< The sites that wrote what it reads.
  };

  void started(const Executable& executable, const std::vector<Object>& arguments) override;
  void executed(const vm::Instruction& instruction, const vm::Frame& frame) override;

  /// Of the executable that finished the run.
  const Signature& signature() const { return executable_->signature; }
  /// An empty one if the run never came to `site`.
  Node node_at(const void* site) const;

 private:
  /// A position in `values_`.
  using ValueId = std::size_t;

  /// What stands for an object. One with writers is opaque: they also wrote each of its fields.
  struct Value {
    std::vector<const void*> writers;
    std::vector<ValueId> fields;
  };

  struct Call {
    const vm::Instruction* instruction;
    std::unordered_map<vm::Operand, ValueId> registers;
  };

  ValueId add(Value value);
  ValueId field_of(ValueId value, std::size_t index) const;
  std::vector<ValueId> values_in(const std::vector<vm::Operand>& operands);
  void read(Node& reader, std::vector<ValueId> pending) const;

  void enter(const vm::Instruction* instruction, const std::vector<ValueId>& arguments);
  void leave(ValueId result);
  void finish(ValueId result, const Object& object);
  ValueId call_builtin(const vm::Instruction& instruction, const vm::Frame& frame);
  void run(const vm::Schedule& schedule, const vm::Frame& frame);
  void launch(const vm::Launch& launch, const ScheduleMemory& memory);

  const Executable* executable_ = nullptr;
  std::unordered_map<const void*, Node> nodes_;
  std::vector<Value> values_;
  std::vector<Call> calls_;
};

}  // namespace isomorph::cli
