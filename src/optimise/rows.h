#pragma once

#include <optional>
#include <vector>

#include "ir/builder.h"
#include "ops/axes.h"

// Follows the rows of a batch of sequences from a call's result to its operands, by the call's own formula.

namespace isomorph {

/// The number `index / stride % extent`, of the index along an axis. Reshapes fold several into one axis.
struct Digit {
  std::int64_t axis;
  Expr stride;
  Expr extent;

  bool operator==(const Digit& other) const {
    return axis == other.axis && stride.same_as(other.stride) && extent.same_as(other.extent);
  }
};

/// Where a tensor has the position in a sequence, and the entry of the batch if that matters. Neither extent is 1.
struct Rows {
  Digit position;
  std::optional<Digit> entry;

  bool operator==(const Rows& other) const = default;
};

/// With each on an axis of its own. The entry is left out if there is only one.
Rows rows_along(const Shape& shape, std::int64_t position_axis, std::optional<std::int64_t> entry_axis);

/// A shape with the same elements, in which each digit is an axis.
struct Unfolded {
  Shape shape;
  Axes origins;  ///< The axis that each is part of.
  std::int64_t position_axis = -1;
  std::int64_t entry_axis = -1;

  /// With one entry of `count` positions.
  Shape packed(const Expr& count) const;
  /// The shape of the first rank with these parts.
  Shape folded(const Shape& parts) const;
};
/// None unless the digits divide their axes.
std::optional<Unfolded> unfold_rows(const Shape& shape, const Rows& rows);

struct Passage {
  /// For each operand of which a row of the result reads just the same row, where it has its rows.
  std::vector<std::optional<Rows>> operands;
  /// For each operand, whether all rows read it alike.
  std::vector<bool> is_common;
  /// Whether the call would give any selection of its rows from that selection of its operands.
  bool is_row_by_row = false;
};
Passage follow_rows(const Call& call, const Shape& result, const Rows& rows);

/// Whether the call multiplies its rows by a matrix.
bool is_product(const Call& call);

}  // namespace isomorph
