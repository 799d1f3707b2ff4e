#include "ops/positions.h"

#include "ops/primitives/reduce.h"

namespace isomorph {

Index counters_over(std::span<const Expr> shape) {
  Index counters;
  for (const Expr& extent : shape) counters.push_back(step_through("i", extent));
  return counters;
}

Expr dense_offset(const Shape& shape, const Index& at) {
  Expr offset = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) offset = offset * shape[axis] + at[axis];
  return offset;
}

}  // namespace isomorph
