#pragma once

#include <string>

#include "kernels/tuned/contraction.h"
#include "ops/primitives/fused_attention.h"

namespace isomorph {

/// Whether the generator takes operands of these types.
bool is_tuned_attention(Views operands);

/// Returns the name of the method.
std::string emit_attention(KernelBuilder& kernel, const Attention& op, Views operands, const Destination& destination,
                           bool is_exact);

/// Of the plain algorithm.
Expr attention_flops(Views operands);

}  // namespace isomorph
