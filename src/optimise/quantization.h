#pragma once

#include "optimise/rewriter.h"

// The parts of `keep_quantized` that have files of their own.

namespace isomorph {

/// The u8 codes of `x / scale` as a LookUp, if `x` is a costly function of each code of one u8 tensor. Else empty.
Value tabulate(const Value& x, double scale, const Value& zero, const RewriteContext& context);

/// A rule: the product of floats with a dequantised constant matrix is a BlockMatMul, which reads the codes packed.
std::optional<Value> multiply_packed(const Call& call, const RewriteContext& context);

}  // namespace isomorph
