#pragma once

#include "ir/builder.h"

namespace isomorph {

/// As `concat`, but a piece that adds nothing along `axis` may have any other sizes, and the list `[]` any rank.
/// If no piece adds anything, the result is the first. A negative axis counts from the end.
Value concat_skipping_empty(std::vector<Value> pieces, std::int64_t axis);

}  // namespace isomorph
