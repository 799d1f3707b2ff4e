#pragma once

#include "ir/term.h"
#include "runtime/program.h"

namespace isomorph {

/// As Executable::input_checks: those checks in `main` that its parameters' sizes decide, where sizes and
/// flags among the parameters say whether they are reached.
vm::Calculation compile_input_checks(const Term& module);
/// Likewise, but every call fails it.
vm::Calculation refusing_input_checks(std::string message);

}  // namespace isomorph
