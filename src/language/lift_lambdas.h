#pragma once

#include "ir/term.h"

namespace isomorph {

/// Brings a module in normal form into Form::lifted: each local function becomes a Closure of a global one. Equal
/// functions share a global, whose name comes from its structure and so is the same in every run.
Term lift_lambdas(const Term& module);

}  // namespace isomorph
