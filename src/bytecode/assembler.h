#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "bytecode/bytecode.h"
#include "bytecode/scalar_compiler.h"
#include "ir/structural.h"

namespace isomorph {

/// The tables that a module's functions share. Each gives one number to all that is the same.
class Assembler {
 public:
  /// `term` is a Constant.
  vm::Operand constant(const Term& term);
  std::int32_t builtin(const std::string& name);
  std::int32_t calculation(vm::Calculation calculation);
  /// `place` gives the operand that holds an input, a constant or a result.
  std::int32_t schedule(EmittedSchedule emitted, const SymbolSlots& slots,
                        const std::function<vm::Operand(const Term&)>& place);

  Bytecode finish(std::vector<vm::Function> functions);

 private:
  std::int32_t kernel(Kernel kernel);

  Bytecode bytecode_;
  std::unordered_map<StructuralKey, std::int32_t> constants_;
  std::unordered_map<StructuralKey, std::int32_t> kernels_;
};

}  // namespace isomorph
