#pragma once

#include "ir/nodes.h"

namespace isomorph {

/// Whether the generators would compute an f32 Conv or MatMul faster from factors in bf16.
bool gains_from_bf16(const Call& call);

}  // namespace isomorph
