#pragma once

#include "expr/expr.h"
#include "support/target.h"

namespace isomorph {

/// `value` with its sigmoids in fewer instructions, and within the same bounds.
Expr shorten_epilogue(const Expr& value, const Machine& machine);

}  // namespace isomorph
