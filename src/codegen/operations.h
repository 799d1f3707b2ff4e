#pragma once

#include "codegen/listing.h"
#include "kernels/kernel.h"
#include "support/target.h"

// The native operations, with the meaning that Op gives them and without calls into any library.

namespace isomorph::llvm_ir {

Value compute(const Cpu& cpu, Op op, DType result, const Values& operands);
Value convert(Value x, DType to);
/// `operands` are those of Step::dot. Every CPU gives the same bits, whether it has the instruction or not.
Value dot(const Cpu& cpu, Dot kind, const Values& operands);

}  // namespace isomorph::llvm_ir
