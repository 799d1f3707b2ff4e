#pragma once

#include "passes/lowered_region.h"
#include "passes/regions.h"
#include "support/target.h"

namespace isomorph {

/// Fuses, chooses layouts, packs weights and generates kernels. At level 0 each call is one plain kernel.
LoweredRegion lower_region(const Region& region, const Machine& machine, int opt_level);

}  // namespace isomorph
