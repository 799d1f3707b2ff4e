#pragma once

#include "ir/term.h"

namespace isomorph {

/// `module` with the types List (Cons, Nil) and Option (Some, None) and the functions on them, such as map and foldl.
/// What `module` already defines under one of those names stays.
Term with_prelude(const Term& module);

}  // namespace isomorph
