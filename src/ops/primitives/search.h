#pragma once

#include "ir/builder.h"

// Operations that find positions, as i64 tensors. They take elements of any type. Zero equals minus zero, and NaN
// equals itself and is the largest number.

namespace isomorph {

/// The coordinates of the elements that are not zero: [rank, count].
Value nonzero(const Value& x);

/// Where the `count` largest or smallest elements along `axis` are, in that order. Of equal ones the first wins.
Value top_positions(const Value& x, std::int64_t axis, const Expr& count, bool largest);

/// Where the first or `last` maximum or minimum along `axis` is, which keeps extent 1. Here a NaN is both.
Value position_of(Combiner extreme, const Value& x, std::int64_t axis, bool last);

struct Groups {
  Value firsts;    ///< Where each group first appears.
  Value group_of;  ///< For each slice.
  Value counts;
};
/// Groups the equal slices along `axis`, in ascending order or else in order of appearance.
Groups distinct_slices(const Value& x, std::int64_t axis, bool sorted);

/// For each element of `x`, its last place in the vector `keys`, or that vector's length if it is not there.
Value look_up(const Value& keys, const Value& x);

/// Greedy non-maximum suppression for boxes [images, count, 4], each two opposite corners, and scores
/// [images, classes, count]. The limits have rank 0; a NaN is no limit on the score. Gives rows (image, class, box).
Value suppress_boxes(const Value& boxes, const Value& scores, const Value& most_per_class, const Value& most_overlap,
                     const Value& score_to_exceed);

}  // namespace isomorph
