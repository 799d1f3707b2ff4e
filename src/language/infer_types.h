#pragma once

#include "ir/term.h"

namespace isomorph {

/// Gives every variable and function result of a module its type, and changes nothing else. An ill-typed program is an
/// Error that names the function, the expression and the types.
Term infer_types(const Term& module);

/// The type of an expression whose free variables are annotated. `module`, which may be empty, defines its globals.
Type infer_type(const Term& expression, const Term& module = {});

}  // namespace isomorph
