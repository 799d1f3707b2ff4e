#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "codegen/back_end.h"
#include "kernels/kernel.h"
#include "runtime/machine_code.h"
#include "runtime/tensor.h"

extern "C" const isomorph::BackEnd isomorph_back_end;

namespace isomorph {

/// Writes a Kernel instruction by instruction.
class Assembler {
 public:
  using Id = std::int32_t;

  Id add(Instruction instruction);
  Id index(std::int64_t value) { return add({.step = Step::constant, .immediate = value}); }
  Id real(double value, int lanes);
  Id pointer(int position) { return add({.step = Step::pointer, .immediate = position}); }
  Id scalar(int position) { return add({.step = Step::scalar, .immediate = position}); }
  Id splat(Id value, int lanes);
  /// The result has the type of the last operand.
  Id compute(Op op, std::vector<Id> operands);
  Id load(DType dtype, int lanes, std::vector<Id> operands);
  Id statement(Step step, std::vector<Id> operands = {}) {
    return add({.step = step, .operands = std::move(operands)});
  }

  Kernel kernel;
};

std::string object_of(const Kernel& kernel, const Cpu& cpu, const std::string& symbol);

/// Kernels compiled, linked and loaded.
class Library {
 public:
  Library(const std::vector<Kernel>& kernels, const Cpu& cpu);

  std::int32_t run(std::size_t kernel, const std::vector<std::int64_t>& arguments, std::int64_t tasks = 1) const;

 private:
  MachineCode code_;
};

inline std::int64_t address_of(const void* data) { return std::bit_cast<std::int64_t>(data); }

/// One operation on each element of `operands`, whose sizes are a multiple of `lanes`, by a compiled kernel.
/// It is expanded if it is not native.
Tensor run_compiled(Op op, DType result, const std::vector<Tensor>& operands, const std::string& target, int lanes);

/// The names of the targets that this machine can run.
std::vector<std::string> runnable_targets();

}  // namespace isomorph
