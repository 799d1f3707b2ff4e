#pragma once

#include "expr/expr.h"

namespace isomorph {

constexpr bool is_comparison(Op op) { return op == Op::equal || op == Op::less || op == Op::less_equal; }

/// Of `select`, `when`, arithmetic or a function.
constexpr std::size_t arity_of(Op op) {
  if (op == Op::select || op == Op::when || op == Op::fma) return 3;
  const bool is_function = op >= Op::floor && op != Op::scale && op != Op::pow;
  return is_function || op == Op::negate || op == Op::abs || op == Op::bit_not ? 1 : 2;
}

}  // namespace isomorph
