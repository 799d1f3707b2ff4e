#pragma once

#include <functional>

#include "ir/builder.h"

namespace isomorph {

/// A condition on sizes, as a bool of rank 0.
Value truth_of(const Expr& condition);

/// One of two ways to a tensor of a known type. Only if the condition is not decided yet does a run choose.
Value either(const Expr& condition, const TensorType& type, const std::function<Value()>& if_so,
             const std::function<Value()>& if_not);

}  // namespace isomorph
