#pragma once

#include <span>
#include <string>
#include <vector>

#include "driver/options.h"
#include "kernels/kernel.h"
#include "support/target.h"

namespace isomorph {

struct CompiledKernels {
  std::string machine_code;          ///< One shared object.
  std::vector<std::string> symbols;  ///< Of each kernel there.
  Cpu needs;                         ///< What of the CPU the code uses.
};

/// Compiles distinct kernels on all CPUs, or finds their objects in the disk cache. Only this loads LLVM.
CompiledKernels compile_kernels(std::span<const Kernel> kernels, const Cpu& cpu, const CompileOptions& options);

}  // namespace isomorph
