#pragma once

#include "ops/primitives/contraction.h"

// Facts about a contraction and its weights, which graph passes and generators share.

namespace isomorph {

inline bool is_contraction(const Call& call) { return call.op() == op_of<Conv>() || call.op() == op_of<MatMul>(); }

/// Whether the convolution is a dense one of signals or images, and reads just the pixel that it writes.
bool is_pointwise(const Conv& conv, const Shape& input, const Shape& weights);

/// Weights that were trained in 16 bits lose nothing when stored so again, and take half the room and traffic.
DType storage_for(std::span<const float> weights, bool has_f16);

}  // namespace isomorph
