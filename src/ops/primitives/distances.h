#pragma once

#include "ir/builder.h"

namespace isomorph {

/// The squared distances between the rows of `a` and the columns of `b`. Each is its entry of `estimates` if that
/// exceeds the sum of `row_limits` [rows, 1] and `column_limits` [1, columns], and is otherwise summed term by term.
Value mend_distances(const Value& estimates, const Value& row_limits, const Value& column_limits, const Value& a,
                     const Value& b);

}  // namespace isomorph
