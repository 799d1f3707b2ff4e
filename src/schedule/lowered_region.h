#pragma once

#include <vector>
#include "ir/term.h"
#include "ir/types.h"
#include "kernels/launch.h"

namespace isomorph {

/// Memory that a region's kernels use.
struct Storage {
  enum class Kind : std::uint8_t {
    input,      ///< The dense tensor in `term`, a Var from outside.
    constant,   ///< `term` is a Constant, such as packed weights.
    result,     ///< A new dense tensor for `term`, one of the region's results.
    updated,    ///< The input in `term`, which kernels write, and which then is the result `becomes`.
    temporary,  ///< Arena space, live from the first launch that names it to the last.
  };
  Kind kind;
  Term term;
  TensorType type;
  Term becomes;
};

struct LoweredRegion {
  std::vector<Storage> storage;
  std::vector<Launch> launches;
};

}  // namespace isomorph
