#pragma once

#include <functional>
#include <vector>

#include "runtime/program.h"
#include "schedule/plan.h"

namespace isomorph {

/// An executable but for its machine code.
struct Bytecode {
  vm::Program program;  ///< It refers to `kernels` by position, and does not name them yet.
  std::vector<Tensor> constants;
  std::vector<Kernel> kernels;
};

struct BytecodeOptions {
  /// Called for one schedule at a time, so that equal kernels and packed weights are merged as they come.
  std::function<EmittedSchedule(Schedule&)> emit;
  /// Whether an argument of `main` that does not fit its parameter's shape breaks an assumption, and is no mistake.
  bool parameters_are_assumed = false;
};

Bytecode compile_bytecode(Plan plan, const BytecodeOptions& options);

}  // namespace isomorph
