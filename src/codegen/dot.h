#pragma once

#include "codegen/arithmetic.h"
#include "kernels/kernel.h"

namespace isomorph {

/// `operands` are those of Step::dot. Every CPU gives the same bits, whether it has the instruction or not.
llvm::Value* emit_dot(llvm::IRBuilder<>& builder, const Cpu& cpu, Dot kind, Values operands);

}  // namespace isomorph
