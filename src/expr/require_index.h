#pragma once

#include "expr/expr.h"

namespace isomorph {

/// A `require` with two more operands, of type index or i64, which the report of its fault shows.
Expr require_index(const Expr& condition, const Expr& value, std::int64_t fault, const Expr& index, const Expr& limit);

/// Whether a `require` has them.
inline bool shows_index(const Expr& required) { return required.operands().size() > 2; }

}  // namespace isomorph
