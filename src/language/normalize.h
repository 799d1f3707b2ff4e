#pragma once

#include "ir/term.h"

namespace isomorph {

/// Brings any well-typed module into Form::normal, inferring its types. Each occurrence of a computation is evaluated
/// at most once for each call of its function.
Term normalize(const Term& module);

}  // namespace isomorph
