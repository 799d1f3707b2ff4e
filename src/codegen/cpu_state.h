#pragma once

#include <llvm/IR/IRBuilder.h>

#include "support/target.h"

// What each architecture spells its own way: the floating-point mode and the names of registers.

namespace isomorph {

/// Returns the caller's mode.
llvm::Value* flush_denormals(llvm::IRBuilder<>& builder, const Cpu& cpu);
void set_float_mode(llvm::IRBuilder<>& builder, const Cpu& cpu, llvm::Value* mode);

/// Makes the register allocator hold nothing in vector registers at this point.
void evict_vector_registers(llvm::IRBuilder<>& builder, const Cpu& cpu);

}  // namespace isomorph
