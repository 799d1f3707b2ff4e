#pragma once

#include "ir/builder.h"

// Random tensors. Each element is a hash of one key and its position, so that they fuse and vectorise like any other
// formula and do not depend on the threads. A program draws another key each time that it comes to a random operator.

namespace isomorph {

/// Where keys come from. With neither field, from the system.
struct Seed {
  std::optional<std::int64_t> repeated;  ///< Every call draws the same keys. It overrides `stream`.
  std::optional<std::int64_t> stream;    ///< Starts a stream of keys, which goes on from call to call.
};

/// In [0, 1). The result is f64 if `dtype` is, else f32.
Value random_uniform(DType dtype, const Shape& shape, const Seed& seed);
/// Likewise, with mean 0 and deviation 1.
Value random_normal(DType dtype, const Shape& shape, const Seed& seed);

/// The term with `seed` as the `repeated` of all its keys.
Term with_seed(const Term& term, std::int64_t seed);

}  // namespace isomorph
