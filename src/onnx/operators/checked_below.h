#pragma once

#include "ops/dims.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"

namespace isomorph {

/// `x` as i64, for lengths and positions that do not count from the end. Reading one outside [0, limit) faults.
inline Value checked_below(const Value& x, const Expr& limit) {
  const Value given = cast(DType::i64, x);
  const Value indices = apply(Op::select, {less(given, 0), dimension(DType::i64, limit), given});
  return take(iota(DType::i64, limit), indices, 0);
}

}  // namespace isomorph
