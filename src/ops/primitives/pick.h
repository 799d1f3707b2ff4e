#pragma once

#include <array>

#include "ir/builder.h"

namespace isomorph {

/// Element `p` along `axis` is the operand's element `positions[p]`, or the nearest one that exists. Unlike Take, it
/// has no index to check.
struct Pick {
  static constexpr std::string_view name = "pick";
  static constexpr std::array fields{"axis"};
  static constexpr Access access = Access::gather;
  std::int64_t axis;

  TensorType infer(const TensorType& x, const TensorType& positions) const;
  Expr element(const Index& at, const View& x, const View& positions) const;
};

}  // namespace isomorph
