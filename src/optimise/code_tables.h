#pragma once

#include "optimise/rewriter.h"

namespace isomorph {

/// The u8 codes of `x / scale` as a LookUp, if `x` is a costly function of each code of one u8 tensor. Else empty.
Value tabulate(const Value& x, double scale, const Value& zero, const RewriteContext& context);

}  // namespace isomorph
