#pragma once

#include <vector>

#include "ir/nodes.h"

namespace isomorph {

/// A straight run of calls to formula primitives, with no strings, whose symbols are all bound before it starts.
struct Region {
  std::vector<Binding> bindings;
  std::vector<Term> results;  ///< The distinct Vars, bound here, that are used afterwards.
};

/// One thing that the VM does: `binding` if that has a variable, and otherwise `region`.
struct Stage {
  Binding binding;
  Region region;
  std::vector<Term> last_uses;  ///< The block's variables that nothing needs afterwards.
};

/// Cuts a block in normal form into as few regions as it can, by moving what lies between them to either side.
/// `parameters` count as the block's own variables.
std::vector<Stage> cut_into_stages(const Let& block, const std::vector<Term>& parameters);

}  // namespace isomorph
