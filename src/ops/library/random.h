#pragma once

#include "ops/primitives/random.h"

namespace isomorph {

/// [batch, samples] classes, drawn by the logarithms of their weights, [batch, classes].
Value multinomial(const Value& logits, std::int64_t samples, DType dtype, const Seed& seed);
/// Zeroes a share `ratio` of the elements and scales up the rest. Gives the result, and which were kept.
std::array<Value, 2> dropout(const Value& x, const Value& ratio, const Seed& seed);

}  // namespace isomorph
