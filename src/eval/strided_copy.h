#pragma once

#include <cstdint>

#include "runtime/tensor.h"

namespace isomorph {

/// The tensor whose element `at` is the element `start + sum(at * strides)` of `source`, which must exist. Strides
/// count elements, and may be zero or negative. If nothing moves, the memory is shared.
Tensor strided_copy(const Tensor& source, std::int64_t start, const Extents& shape, const Extents& strides);

}  // namespace isomorph
