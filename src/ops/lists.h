#pragma once

#include <optional>

#include "ir/builder.h"
#include "ops/axes.h"

// Short lists that say something of each axis, where their lengths and the axes may be known only at run time.

namespace isomorph {

/// The elements of a list of integers, which is required to have `count` of them. `what` names them in the message.
Index read_list(const Value& list, std::int64_t count, std::string_view what);
/// Element `position` of a list, as a tensor of rank 0. It is a constant if the list was joined from one there.
Value list_element(const Value& list, std::int64_t position);

/// A negative axis counts from the end; one outside the rank is an error at run time.
Expr checked_axis(const Expr& axis, std::int64_t rank);
/// The counts of elements before, along and after such an axis.
Shape around_axis(const Shape& shape, const Expr& axis);
/// `shape` with `extent` at such an axis.
Shape with_extent_at(Shape shape, const Expr& axis, const Expr& extent);

/// The axes of a tensor that the entries of some lists belong to.
class ListedAxes {
 public:
  /// Those in the list `axes` or, if that is left out, the first `count`.
  ListedAxes(const Value& axes, const Expr& count, std::int64_t rank);

  /// All that may be listed.
  const Axes& axes() const { return candidates_; }
  /// An entry for each of `axes()`: the list's, or `otherwise` if the axis is not listed. A list of several `parts`
  /// goes through the axes that many times, and so does the result.
  Index read(const Value& list, const Expr& otherwise, std::string_view what, std::int64_t parts = 1) const;

 private:
  Expr count_;
  Axes candidates_;
  /// The axis of each entry that there may be, and -1 beyond the count. Null if those are just the candidates.
  std::optional<Index> named_;
};

}  // namespace isomorph
