#pragma once

#include "ir/term.h"

namespace isomorph {

/// Where `main` returns one of its parameters with rows added, adds them to spare room behind it (see ops/append.h).
/// A state's tensor has that room; any other is copied once, as it would have been.
Term append_in_place(const Term& module);

}  // namespace isomorph
