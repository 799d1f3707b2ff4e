#pragma once

#include "schedule/lowered_region.h"
#include "schedule/regions.h"
#include "support/target.h"

namespace isomorph {

struct LoweringOptions {
  int opt_level;  ///< At 0, each call is one plain kernel.
  bool exact;     ///< Whether only the order of a sum and its fused multiply-adds are free.
};

/// Fuses, chooses layouts, packs weights and generates kernels.
LoweredRegion lower_region(const Region& region, const Machine& machine, const LoweringOptions& options);

}  // namespace isomorph
