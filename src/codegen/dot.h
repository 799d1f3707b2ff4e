#pragma once

#include "codegen/listing.h"
#include "kernels/kernel.h"
#include "support/target.h"

namespace isomorph::llvm_ir {

/// `operands` are those of Step::dot. Every CPU gives the same bits, whether it has the instruction or not.
Value dot(const Cpu& cpu, Dot kind, const Values& operands);

}  // namespace isomorph::llvm_ir
