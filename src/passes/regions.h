#pragma once

#include <vector>

#include "passes/lower_region.h"

namespace isomorph {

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
