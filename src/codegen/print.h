#pragma once

#include <string>
#include <string_view>

#include "kernels/kernel.h"
#include "support/target.h"

namespace isomorph {

/// A module of LLVM IR that defines `kernel` as `symbol`, a KernelFunction. Its registers are left in stack slots.
std::string print_llvm_ir(const Kernel& kernel, const Cpu& cpu, std::string_view symbol);

}  // namespace isomorph
