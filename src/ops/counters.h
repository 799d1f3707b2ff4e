#pragma once

#include "ops/control.h"

namespace isomorph {

/// As `loop`, but a carried integer that starts at a known size and grows by one on each trip is not carried: the body
/// gets it as an expression of the trip's number, so that the positions and lengths which follow from it are known too.
LoopResults loop_with_counters(const LoopForm& form);

}  // namespace isomorph
