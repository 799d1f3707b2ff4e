#pragma once

#include <array>

#include "ir/builder.h"

namespace isomorph {

// Both contractions sum in their operands' type, except that bf16 gives f32. With a third operand, a u8 zero point of
// rank 0 that is taken from each element of the first, u8 times i8 gives i32.

/// [batch..., m, k] times [batch..., k, n]. Ranks are at least 2; batch dimensions broadcast as elementwise ones do.
struct MatMul {
  static constexpr std::string_view name = "matmul";
  static constexpr Access access = Access::window;

  TensorType infer(std::span<const TensorType> operands) const;
  Expr element(const Index& at, Views operands) const;
};

/// Correlates [batch, channels, space...] with weights [outputs, channels / groups, taps...], without bias.
/// Position `at` and tap `t` read `at * strides + t * dilations - pads`, and zero outside the input.
struct Conv {
  static constexpr std::string_view name = "conv";
  static constexpr std::array fields{"strides", "dilations", "pads", "space", "groups"};
  static constexpr Access access = Access::window;
  std::vector<std::int64_t> strides;
  std::vector<std::int64_t> dilations;
  Index pads;   ///< Before the first element.
  Shape space;  ///< The result's extents, which imply the padding after the last element.
  std::int64_t groups;

  TensorType infer(std::span<const TensorType> operands) const;
  Expr element(const Index& at, Views operands) const;
};

/// The second half of a transposed convolution, whose first half is a 1x1 Conv. The operand is
/// [batch, groups * taps... * outputs per group, space...]; the value at position `p` for tap `t` is added to
/// position `p * strides + t * dilations - pads` of the result, [batch, outputs, space...].
struct OverlapAdd {
  static constexpr std::string_view name = "overlap_add";
  static constexpr std::array fields{"taps", "strides", "dilations", "pads", "space", "groups"};
  static constexpr Access access = Access::window;
  std::vector<std::int64_t> taps;
  std::vector<std::int64_t> strides;
  std::vector<std::int64_t> dilations;
  Index pads;
  Shape space;
  std::int64_t groups;

  TensorType infer(const TensorType& columns) const;
  Expr element(const Index& at, const View& columns) const;
};

/// As numpy.matmul.
Value matmul(const Value& a, const Value& b, const Value& zero_point = {});

}  // namespace isomorph
