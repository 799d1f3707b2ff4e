#pragma once

#include "ir/term.h"
#include "runtime/signature.h"

namespace isomorph {

/// Fills in each input's `needed_shape` from the checks in `main`, whose parameters the inputs are. The module may be
/// empty.
std::vector<ValueInfo> with_needed_shapes(std::vector<ValueInfo> inputs, const Term& module);

}  // namespace isomorph
