#pragma once

#include "kernels/loop_nest.h"

// Changes of a formula's counters that leave its loops less to compute for each element.

namespace isomorph {

/// The same assignment over the fewest counters that it need not divide.
Assignment with_plain_counters(Assignment assignment, int lanes);
/// Nested folds follow memory, and merge where they can.
Assignment with_ordered_folds(Assignment assignment);

/// The positions along `axis`, ascending, at which a comparison in `value` turns, such as the ends of some padding.
/// Between them the comparisons are known. There are none if there would be more than `most`.
Index turning_points(const Expr& value, const Expr& axis, std::size_t most);

}  // namespace isomorph
