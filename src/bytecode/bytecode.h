#pragma once

#include <functional>
#include <vector>

#include "runtime/program.h"
#include "schedule/lower_region.h"

namespace isomorph {

/// An executable but for its machine code.
struct Bytecode {
  vm::Program program;  ///< It refers to `kernels` by position, and does not name them yet.
  std::vector<Tensor> constants;
  std::vector<Kernel> kernels;
};

struct BytecodeOptions {
  std::function<LoweredRegion(const Region&)> lower;
  /// Whether an argument of `main` that does not fit its parameter's shape breaks an assumption, and is no mistake.
  bool parameters_are_assumed = false;
};

/// `module` is in Form::lifted, and has no composites and no formulas on strings.
Bytecode compile_bytecode(const Term& module, const BytecodeOptions& options);

}  // namespace isomorph
