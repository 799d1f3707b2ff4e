#pragma once

#include <span>

#include "ir/builder.h"
#include "runtime/object.h"

namespace isomorph {

/// Runs the function `main` of a module in normal form, from the operators' formulas alone.
Object interpret(const Term& module, std::span<const Object> arguments);

}  // namespace isomorph
