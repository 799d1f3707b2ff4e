#pragma once

#include "optimise/rewriter.h"

namespace isomorph {

/// A rule: the product of floats with a dequantised constant matrix is a BlockMatMul, which reads the codes packed.
std::optional<Value> multiply_packed(const Call& call, const RewriteContext& context);

}  // namespace isomorph
