#pragma once

#include <array>

#include "ir/builder.h"

// Windows over [batch, channels, space...] whose taps may be symbolic. Position `at` and tap `t` read
// `at * strides + t * dilations`, which whoever emits one has shown to lie within the operand.

namespace isomorph {

/// Gives [batch, channels, taps..., positions...].
struct Unfold {
  static constexpr std::string_view name = "unfold";
  static constexpr std::array fields{"taps", "strides", "dilations", "positions"};
  static constexpr Access access = Access::window;
  Shape taps;
  std::vector<std::int64_t> strides;
  std::vector<std::int64_t> dilations;
  Shape positions;

  TensorType infer(const TensorType& x) const;
  Expr element(const Index& at, const View& x) const;
};

/// With weights [groups, outputs, channels / groups, taps...], gives [batch, groups, outputs, positions...].
struct Correlate {
  static constexpr std::string_view name = "correlate";
  static constexpr std::array fields{"strides", "dilations", "positions"};
  static constexpr Access access = Access::window;
  std::vector<std::int64_t> strides;
  std::vector<std::int64_t> dilations;
  Shape positions;

  TensorType infer(const TensorType& x, const TensorType& weights) const;
  Expr element(const Index& at, const View& x, const View& weights) const;
};

}  // namespace isomorph
