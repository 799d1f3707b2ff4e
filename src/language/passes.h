#pragma once

#include "ir/term.h"

namespace isomorph {

/// Gives every variable and function result of a module its type, and changes nothing else. An ill-typed program is an
/// Error that names the function, the expression and the types.
Term infer_types(const Term& module);

/// The type of an expression whose free variables are annotated. `module`, which may be empty, defines its globals.
Type infer_type(const Term& expression, const Term& module = {});

/// Brings any well-typed module into Form::normal, inferring its types. Each occurrence of a computation is evaluated
/// at most once for each call of its function.
Term normalize(const Term& module);

/// Brings a module in normal form into Form::lifted: each local function becomes a Closure of a global one. Equal
/// functions share a global, whose name comes from its structure and so is the same in every run.
Term lift_lambdas(const Term& module);

}  // namespace isomorph
