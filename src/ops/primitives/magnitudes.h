#pragma once

#include "ir/builder.h"

namespace isomorph {

/// The largest magnitude in each column of f32 [batch, heads, rows, columns], as [batch, heads, 1, columns]. A NaN is
/// the largest. Unless the bool `is_wanted` holds, nothing is read and all are zero.
struct Magnitudes {
  static constexpr std::string_view name = "magnitudes";
  static constexpr Access access = Access::window;

  TensorType infer(const TensorType& x, const TensorType& is_wanted) const;
  Expr element(const Index& at, const View& x, const View& is_wanted) const;
};

}  // namespace isomorph
