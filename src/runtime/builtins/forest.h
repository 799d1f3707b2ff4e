#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

// How a forest of decision trees lies in the tensors that the builtin "forest" gets. T is float or double, and each
// structure is a row of integers of T's size.
//
// The table of forks starts with one for each vote, the last vote's first, which leads back to itself: so a walk that
// has reached its leaf may go on. A place is a fork's distance in bytes from the end of those, and thus negative for
// a leaf.

namespace isomorph {

template <class T>
using ForestWord = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

/// Walks that go on side by side, so that their loads overlap.
inline constexpr std::int64_t forest_walks = 8;

/// Every test has one form, so that walking needs no branch.
template <class T>
struct ForestFork {
  T threshold;
  /// `forest_walks` times an entry's number in the table of columns, which holds the numbers of features, or their
  /// complements for the negated features.
  ForestWord<T> column;
  /// The second place if the column is at most the threshold, else the first.
  std::array<ForestWord<T>, 2> next;
};

template <class T>
struct ForestVote {
  T weight;
  ForestWord<T> target;  ///< Its complement if the next vote is the same leaf's.
};

}  // namespace isomorph
