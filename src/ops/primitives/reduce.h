#pragma once

#include <array>
#include <functional>

#include "ops/primitives/movement.h"

namespace isomorph {

std::span<const std::string_view> names_of(Combiner);

/// Combines elements along `axes` (ascending), each of which keeps extent 1.
/// An empty axis yields the combiner's identity.
struct Reduce {
  static constexpr std::string_view name = "reduce";
  static constexpr std::array fields{"combiner", "axes"};
  static constexpr Access access = Access::window;
  Combiner combiner;
  Axes axes;

  TensorType infer(const TensorType& x) const;
  Expr element(const Index& at, const View& x) const;
};

/// For formulas: a counter below `extent`, or just 0 if that is 1.
Expr step_through(std::string name, const Expr& extent);
/// For formulas: `body` combined over counters from `step_through`, the last one innermost.
Expr fold_all(Combiner combiner, const Index& counters, Expr body);
/// For formulas: whether there are so few terms, and some, that they are better written out than folded.
inline bool is_unrolled(const Expr& count) { return count.as_integer() >= 1 && count.as_integer() <= 4; }
/// For formulas: `term(0)` to `term(count - 1)` combined in that order, for a constant count of at least 1.
Expr combine_all(Combiner combiner, const Expr& count, const std::function<Expr(const Expr&)>& term);

Value reduce(Combiner combiner, const Value& x, const Axes& axes);
/// The sum divided by the count.
Value mean(const Value& x, const Axes& axes);

}  // namespace isomorph
