#pragma once

#include "ir/builder.h"

// Operations whose steps depend on those before.

namespace isomorph {

/// Each element along `axis` combined with all before it, in order. A sum or a product may leave the element itself
/// out, or begin at the end.
Value running_total(Combiner combiner, const Value& x, std::int64_t axis, bool exclusive = false,
                    bool backward = false);

/// `table` [rows, width] with each row of `updates` [count, width], in order, combined into the row that `rows` [count]
/// names, or else put in its place. A row that does not exist is an error.
Value update_rows(const Value& table, const Value& rows, const Value& updates, std::optional<Combiner> combiner);
/// Likewise, puts them in their places among `count` rows of zeros.
Value place_rows(const Expr& count, const Value& rows, const Value& updates);

/// Of the matrices in the last two axes.
Value determinant(const Value& x);
/// Likewise. That of a singular matrix is not finite.
Value matrix_inverse(const Value& x);

/// The i64 [2, steps] rows and columns of the cheapest way from the first corner of a matrix of costs to the last, in
/// steps down, right or both.
Value warping_path(const Value& costs);

}  // namespace isomorph
