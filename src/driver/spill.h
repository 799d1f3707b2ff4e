#pragma once

#include "ir/term.h"

namespace isomorph {

/// Folded weights stay in memory until their packed copies are all made, which would double a model's size. So if they
/// exceed a gigabyte, this gives the module with them in a ScratchFile, provided that there is room.
Term spill_weights(const Term& module);

}  // namespace isomorph
