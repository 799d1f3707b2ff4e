#pragma once

#include <functional>
#include <string>

#include "expr/expr.h"

namespace isomorph {

/// Arithmetic on symbols, each shown as the stand-in that `named` gives. Written out in full it could be exponentially
/// long, so large parts that occur twice get names from `new_name`, as in `with(d0=..., d0 * d0)`.
std::string spell_formula(const Expr& formula, const std::function<Expr(const Expr&)>& named,
                          const std::function<std::string()>& new_name);

}  // namespace isomorph
