#pragma once

#include "ops/primitives/quantized.h"

// Mixtures of experts. Rows are grouped by expert, so each one that is chosen is read once, and the others not at all.

namespace isomorph {

/// Gets some rows and the number of their expert, and gives a row for each.
using Expert = std::function<Value(const Value& rows, const Expr& number)>;

/// Each row of `x` through those of `count` experts that its row of `choices` names: [rows, choices, columns].
Value through_experts(const Value& x, const Value& choices, const Expr& count, const Expert& expert);

/// One dense layer of every expert.
struct ExpertLayer {
  Value weights;  ///< [experts, columns, depth], unless they are `packed`.
  Value bias;     ///< [experts, columns], or empty.
  /// As `block_matmul` takes them, with the columns of all `experts` end to end.
  Quantized packed;
  std::int64_t experts = 0;
  std::int64_t bits = 0;
  bool rounds_rows = false;

  Value operator()(const Value& rows, const Expr& number) const;
};

/// For `scores` of [rows, experts], whether each is among the `count` best of its row. Only experts of the
/// `kept_groups` best of `groups` may be, where a group counts as the sum of its `per_group` best scores.
Value best_in_groups(const Value& scores, std::int64_t count, std::int64_t groups, std::int64_t kept_groups,
                     std::int64_t per_group);

}  // namespace isomorph
