#pragma once

#include <optional>

#include "ir/builder.h"

namespace isomorph {

/// A small integer or bool result as index expressions, if dimensions and constants decide it. Where the two agree
/// only for sizes of ordinary magnitude, as after a cast to i32 or f32, that is assumed and checked (see ops/check.h).
std::optional<Value> fold_to_dimensions(const Call& call, const TensorType& type);

}  // namespace isomorph
