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

/// Moves a convolution's taps along `axis` into its channels, which become [groups, taps, channels of a group]. That
/// axis gets `extent` positions, and here `pad` is taken from what they read. Outside the operand lies `filler`.
struct StackTaps {
  static constexpr std::string_view name = "stack_taps";
  static constexpr std::array fields{"axis", "taps", "stride", "dilation", "pad", "extent", "groups"};
  static constexpr Access access = Access::gather;
  std::int64_t axis;
  std::int64_t taps;
  std::int64_t stride;
  std::int64_t dilation;
  Expr pad;
  Expr extent;
  std::int64_t groups;

  TensorType infer(const TensorType& x, const TensorType& filler) const;
  Expr element(const Index& at, const View& x, const View& filler) const;
};

}  // namespace isomorph
