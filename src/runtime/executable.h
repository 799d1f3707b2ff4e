#pragma once

#include <string>
#include <vector>

#include "os/mapped_file.h"
#include "runtime/program.h"
#include "runtime/signature.h"
#include "support/target.h"

namespace isomorph {

/// Kernels may count on it.
constexpr std::int64_t constant_alignment = 64;

/// All that it takes to run a model. Files store it field by field, so here and in all that it holds, a new field goes
/// last.
struct Executable {
  Signature signature;
  vm::Program program;
  std::vector<Tensor> constants;
  std::string machine_code;  ///< A shared object; empty if there are no kernels.
  std::string target;        ///< As Target::describe gives it.
  Cpu cpu;                   ///< What the machine code needs.
  /// What every call must meet, whatever is assumed. Its sizes are those of the inputs that are plain tensors, one
  /// input after another. Those of bools are followed by their first element, or else by 0.
  vm::Calculation input_checks;
  bool has_general = false;  ///< Whether it assumes anything, and a general variant can take the calls that break that.
};

/// The bytecode, the schedules and the constant pool.
std::string to_string(const Executable& executable);

}  // namespace isomorph
