#pragma once

#include "ir/term.h"

// Passes that take and give a module in normal form.

namespace isomorph {

/// Replaces each call of a composite by its body, until only primitives remain.
Term inline_composites(const Term& module);

Term fold_constants(const Term& module);

/// Merges equal constants, and bindings that compute the same value without an effect.
Term merge_common_subexpressions(const Term& module);

/// Drops each binding that has no effect, checks nothing that can fail, and whose variable and symbols are unused.
Term remove_dead_code(const Term& module);

/// Drops the functions that `main` cannot reach. A module without `main` stays as it is.
Term remove_unused_functions(const Term& module);

}  // namespace isomorph
