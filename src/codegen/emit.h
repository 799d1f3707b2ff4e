#pragma once

#include <llvm-c/Types.h>

#include <string>

#include "kernels/kernel.h"
#include "support/target.h"

namespace isomorph {

/// Adds `kernel` to `module` as the function `symbol`. Its registers are left in stack slots.
void emit_kernel(LLVMModuleRef module, const Kernel& kernel, const Cpu& cpu, const std::string& symbol);

}  // namespace isomorph
