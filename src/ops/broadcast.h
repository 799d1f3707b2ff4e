#pragma once

#include <span>
#include <vector>

#include "ir/builder.h"

namespace isomorph {

/// For type rules: the shape of an elementwise result. Dimensions that meet must be the same or the constant 1.
Shape elementwise_shape(std::span<const Shape> shapes);
/// For formulas: where an operand of `shape` is read for the result's element `at`.
Index broadcast_index(const Index& at, const Shape& shape);

/// The shape that NumPy's broadcasting gives, with the run-time checks that it needs. It assumes nothing.
Shape broadcast_shape(const Shape& a, const Shape& b);

/// The operands, ready for an elementwise primitive, leaving out their last `kept_axes` axes. Where two dimensions
/// differ and one cannot be 1, the other is broadcast to it. Where both could be 1 they are assumed equal, if that is
/// allowed (see ops/check.h).
std::vector<Value> broadcast(std::vector<Value> operands, std::size_t kept_axes = 0);

/// `x` under other expressions for its sizes, which a check has shown to be equal.
Value relabel(const Value& x, const Shape& shape);
/// `x` as a tensor of `shape`, which is required to be its own at run time. `what` names it in the message.
Value require_shape(const Value& x, const Shape& shape, std::string_view what);

}  // namespace isomorph
