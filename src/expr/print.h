#pragma once

#include <string>

#include "expr/expr.h"

namespace isomorph {

/// Unlike `to_string`, this leaves nothing out, and so may be exponentially long.
std::string to_full_string(const Expr& expr);

}  // namespace isomorph
