#pragma once

#include "codegen/listing.h"
#include "expr/expr.h"
#include "support/target.h"

// The native operations, with the meaning that Op gives them and without calls into any library.

namespace isomorph::llvm_ir {

Value compute(const Cpu& cpu, Op op, DType result, const Values& operands);
Value convert(Value x, DType to);

}  // namespace isomorph::llvm_ir
