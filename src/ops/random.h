#pragma once

#include <vector>

#include "ir/builder.h"

// Random tensors. Each element is a hash of one key and its position, so that they fuse and vectorise like any other
// formula and do not depend on the threads. With an empty `seed` the key is new each time; otherwise every call of the
// program draws the same keys, a different one each time that it comes to a random operator.

namespace isomorph {

/// In [0, 1). The result is f64 if `dtype` is, else f32.
Value random_uniform(DType dtype, const Shape& shape, const std::vector<std::int64_t>& seed);
/// Likewise, with mean 0 and deviation 1.
Value random_normal(DType dtype, const Shape& shape, const std::vector<std::int64_t>& seed);

}  // namespace isomorph
