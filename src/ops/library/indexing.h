#pragma once

#include "ir/builder.h"

// Formulas that make or follow indices. One that is out of range is an error at run time.

namespace isomorph {

/// `take` along the first axis, where a negative index is out of range too.
Value take_rows(const Value& x, const Value& indices);
/// `x` as i64, for lengths and positions. Reading one outside [0, limit) faults.
Value checked_below(const Value& x, const Expr& limit);
/// Likewise for those that have no upper limit.
Value checked_not_negative(const Value& x);

/// The last axis of `indices` holds coordinates of the axes of `x` after the `batch_axes` that the two share.
Value gather_points(const Value& x, const Value& indices, std::int64_t batch_axes);
/// Reverses the first `lengths` elements of each sequence.
Value reverse_sequence(const Value& x, const Value& lengths, std::int64_t batch_axis, std::int64_t time_axis);

/// How updates meet the element that is there, which also counts in a mean.
enum class Scattering : std::uint8_t { replace, sum, product, min, max, mean };
// The inverses of `take_along` and `gather_points`.
Value scatter_along(const Value& x, const Value& indices, const Value& updates, std::int64_t axis, Scattering how);
Value scatter_points(const Value& x, const Value& indices, const Value& updates, Scattering how);
/// Writes `update` along `axis` from each row's start, or from 0. A `circular` cache wraps around.
Value write_cache(const Value& cache, const Value& update, const Value& starts, std::int64_t axis, bool circular);

/// From `start` up to `limit`.
Value arange(const Value& start, const Value& limit, const Value& step);
/// `values` holds what is off and what is on. A negative index counts from the end if it `wraps`, else names no class.
Value one_hot(const Value& indices, const Expr& depth, const Value& values, std::int64_t axis, bool wraps);
/// Ones on the diagonal that lies `offset` above the main one.
Value eye(const Expr& rows, const Expr& columns, DType dtype, std::int64_t offset);
/// Zeroes what lies below such a diagonal if the `upper` part is kept, else what lies above.
Value triangle(const Value& x, const Value& offset, bool upper);

}  // namespace isomorph
