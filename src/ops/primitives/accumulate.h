#pragma once

#include "ir/builder.h"

// Operations whose steps depend on those before.

namespace isomorph {

/// Each element along `axis` combined with all before it, in order.
Value running_total(Combiner combiner, const Value& x, std::int64_t axis);

/// `table` [rows, width] with each row of `updates` [count, width], in order, combined into the row that `rows` [count]
/// names, or else put in its place. A row that does not exist is an error.
Value update_rows(const Value& table, const Value& rows, const Value& updates, std::optional<Combiner> combiner);

/// Of the matrices in the last two axes.
Value determinant(const Value& x);

}  // namespace isomorph
