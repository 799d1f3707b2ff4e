#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

// How a forest of decision trees lies in the tensors that the builtin "forest" gets. T is float or double, and each
// structure is a row of integers of T's size.

namespace isomorph {

template <class T>
using ForestWord = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

/// Every test has one form, so that walking needs no branch.
template <class T>
struct ForestFork {
  T threshold;
  ForestWord<T> feature;
  /// The second if the feature is at most the threshold, else the first: a fork's number, or the complement of that
  /// of a leaf's first vote.
  std::array<ForestWord<T>, 2> next;
};

template <class T>
struct ForestVote {
  T weight;
  ForestWord<T> target;  ///< Its complement if the next vote is the same leaf's.
};

}  // namespace isomorph
