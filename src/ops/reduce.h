#pragma once

#include <array>

#include "ops/movement.h"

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

Value reduce(Combiner combiner, const Value& x, const Axes& axes);
/// The sum divided by the count.
Value mean(const Value& x, const Axes& axes);

}  // namespace isomorph
