#pragma once

#include <cstdint>
#include <span>

#include "runtime/tensor.h"

namespace isomorph {

/// Where the `count` largest of at least as many are, in that order, as ops/primitives/search.h orders them.
Tensor largest_floats(std::span<const float> values, std::int64_t count);

}  // namespace isomorph
