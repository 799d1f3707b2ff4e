#pragma once

#include "ir/term.h"

namespace isomorph {

/// Repeats the relabelling of a parameter's sizes in each nested block that uses it. There it is a view; outside, it
/// would be a copy of the whole tensor.
Term sink_relabels(const Term& module);

}  // namespace isomorph
