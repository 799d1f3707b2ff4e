#pragma once

#include "expr/expr.h"

namespace isomorph {

/// The type that carries `dtype` in a kernel: itself if it is native, else the unsigned integer with its bits.
DType carrier_of(DType dtype);

/// Whether one `compute` instruction does this operation, given the types of its result and first operand.
bool is_native(Op op, DType result, DType operand);

/// An operation that is not native (a function such as `exp`, or anything on a narrow type) as a formula of native
/// ones. `operands` and the result have their carriers' types; `operand` is the true type of the last operand.
/// The formula has no `when`, `require`, `fold` or `load`, so it serves any number of lanes.
Expr expand(Op op, DType result, DType operand, std::span<const Expr> operands);

}  // namespace isomorph
