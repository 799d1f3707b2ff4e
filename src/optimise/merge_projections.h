#pragma once

#include "ir/term.h"

namespace isomorph {

/// Makes one product of those that multiply one input by constant weights, such as attention's three projections.
/// A product that feeds arithmetic stays apart, since that fuses into it.
Term merge_projections(const Term& module);

}  // namespace isomorph
