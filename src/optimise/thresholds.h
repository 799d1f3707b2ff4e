#pragma once

#include <unordered_set>

#include "ir/nodes.h"

namespace isomorph {

/// Whether the last bit of a float operand can move the result by a whole step, as in a comparison, a floor or a cast
/// to an integer.
bool is_threshold(const Call& call, const Type& result);

/// The variables of a module in normal form that reach a threshold through elementwise steps and moves alone.
std::unordered_set<Term> variables_before_thresholds(const Term& module);

}  // namespace isomorph
