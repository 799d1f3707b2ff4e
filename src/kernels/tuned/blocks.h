#pragma once

#include "kernels/tuned/contraction.h"

namespace isomorph {

/// Whether `emit_block_product` takes this call of BlockMatMul.
bool has_packable_blocks(const Call& call);

std::string emit_block_product(KernelBuilder& kernel, const FusedContraction& fused, const Destination& destination);

}  // namespace isomorph
