#pragma once

#include <vector>

#include "expr/expr.h"

namespace isomorph {

/// A dimension that has free symbols, met during a walk.
struct Mention {
  Expr dimension;
  std::vector<Expr> free;
  std::vector<Expr> bound;  ///< In the order of their binding.
};

/// Orders free symbols by the parts that they play in `mentions`, and not by their age: of two, the first mention
/// that treats them differently decides. Only those that every mention treats alike stay in the order of their age.
std::vector<Expr> order_by_role(const std::vector<Mention>& mentions);

}  // namespace isomorph
