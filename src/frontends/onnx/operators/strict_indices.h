#pragma once

#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"

// Indices that do not count from the end.

namespace isomorph {

/// `take` along the first axis, where a negative index is out of range too.
inline Value take_rows(const Value& x, const Value& indices) {
  expect_rank(x.tensor_type(), 1);
  const Value wide = cast(DType::i64, indices);
  const Value is_negative = less(wide, 0);
  return take(x, select(is_negative, dimension(DType::i64, x.shape()[0]), wide), 0);
}

/// `x` as i64, for lengths and positions. Reading one outside [0, limit) faults.
inline Value checked_below(const Value& x, const Expr& limit) { return take_rows(iota(DType::i64, limit), x); }

/// Likewise for those that have no upper limit.
inline Value checked_not_negative(const Value& x) { return cast(DType::i64, x) + checked_below(min(x, 0), 1); }

}  // namespace isomorph
