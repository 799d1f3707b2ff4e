#pragma once

#include <array>

#include "ir/builder.h"

namespace isomorph {

/// Its i64 operand. Reading an element outside [0, limit) faults. A limit of Interval::infinity is none.
struct InRange {
  static constexpr std::string_view name = "in_range";
  static constexpr std::array fields{"limit"};
  static constexpr Access access = Access::elementwise;
  Expr limit;

  TensorType infer(const TensorType& x) const;
  Expr element(const Index& at, const View& x) const;
};

}  // namespace isomorph
