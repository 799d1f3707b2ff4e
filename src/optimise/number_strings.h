#pragma once

#include "ir/term.h"

namespace isomorph {

/// No kernel can hold a string. So each formula that moves, selects or compares strings is made to work on their
/// positions in a table instead.
Term number_strings(const Term& module);

}  // namespace isomorph
