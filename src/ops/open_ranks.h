#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ir/builder.h"

// Operations whose result has a rank that sizes or data decide, and so has outcomes (see ops/outcomes.h).

namespace isomorph {

/// Without the axes whose size is 1, so that sizes may decide the rank.
Value squeeze_ones(const Value& x);

/// `formula` of each set of axes that `listed` may hold, which it gets as a sorted constant. Empty if they are too
/// many.
std::optional<std::vector<Value>> for_sets_of_axes(const Value& listed, std::int64_t rank,
                                                   const std::function<std::vector<Value>(const Value&)>& formula);

/// `formula` of `list` with each constant size up to `longest` for its last axis. If those are too many, only the
/// first few are taken, and a longer list is an error as it runs.
std::vector<Value> for_lengths(const Value& list, std::int64_t longest,
                               const std::function<std::vector<Value>(const Value&)>& formula);

/// `formula` of a sequence whose elements all have one of `types`, which differ in rank. Those of an empty sequence
/// count as having `usual_rank`, or else the highest.
Value for_ranks_of_elements(const Value& sequence, const std::vector<Type>& types,
                            std::optional<std::int64_t> usual_rank, const std::function<Value(const Value&)>& formula);

}  // namespace isomorph
