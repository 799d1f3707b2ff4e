#pragma once

#include <vector>

#include "ir/nodes.h"
#include "ir/types.h"
#include "kernels/launch.h"
#include "support/target.h"

namespace isomorph {

/// A straight run of calls to formula primitives, with no strings, whose symbols are all bound before it starts.
struct Region {
  std::vector<Binding> bindings;
  std::vector<Term> results;  ///< The distinct Vars, bound here, that are used afterwards.
};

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

/// Fuses, chooses layouts, packs weights and generates kernels. At level 0 each call is one plain kernel.
LoweredRegion lower_region(const Region& region, const Machine& machine, int opt_level);

}  // namespace isomorph
