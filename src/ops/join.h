#pragma once

#include <vector>

#include "ops/outcomes.h"

// What the results of a fork's arms have in common.

namespace isomorph {

/// One thing that a result may be: a candidate for a case.
struct ArmOutcome {
  std::int64_t arm;  ///< The arm's key.
  /// As it is seen from outside the arm. The key counts only if the result has outcomes inside the arm.
  Outcome outcome;
};

/// Sorts candidates into the fewest cases that keep what readers need: ranks, the lengths of short lists of integers,
/// and with `keeps_constants` their values too.
class Cases {
 public:
  /// `tag` is the fork's.
  Cases(const Expr& tag, const std::vector<ArmOutcome>& candidates, bool keeps_constants);

  /// Their keys are their positions.
  const std::vector<Outcome>& all() const { return cases_; }
  const Type& common() const { return common_; }
  std::int64_t key_of(std::size_t candidate) const { return keys_[candidate]; }

 private:
  Type common_;
  std::vector<Outcome> cases_;
  std::vector<std::int64_t> keys_;
};

/// Whether such outcomes would be one case, constants being kept.
bool are_one_case(const std::vector<Outcome>& outcomes);

}  // namespace isomorph
