#pragma once

#include <array>

#include "ops/reduce.h"

namespace isomorph {

/// How a window slides over the axes after batch and channels: position `at` and tap `t` read
/// `at * strides + t * dilations - before`.
struct Window {
  std::vector<std::int64_t> taps;
  std::vector<std::int64_t> strides;
  std::vector<std::int64_t> dilations;
  Index before;
  Index after;

  /// From the first tap to the last, along one axis.
  std::int64_t span(std::size_t axis) const { return (taps[axis] - 1) * dilations[axis] + 1; }
  /// Throws unless there are `rank` of everything, and taps, strides and dilations are positive.
  void validate(std::size_t rank) const;
  /// Sets the padding that gives ceil(extent / stride) positions; an odd cell goes after, or else before.
  void pad_to_same(std::span<const Expr> space, bool odd_cell_after);
  /// The number of positions along each axis. With `ceil`, a last window that sticks out of the padding counts too,
  /// if it starts before the padding does. Emits the check that the window fits.
  Shape positions(std::span<const Expr> space, bool ceil = false) const;
};

/// Combines the elements in each window of [batch, channels, space...]. Those outside the operand are left out.
struct Pool {
  static constexpr std::string_view name = "pool";
  static constexpr std::array fields{"combiner", "taps", "strides", "dilations", "pads", "space"};
  static constexpr Access access = Access::window;
  Combiner combiner;
  std::vector<std::int64_t> taps;
  std::vector<std::int64_t> strides;
  std::vector<std::int64_t> dilations;
  Index pads;   ///< Before the first element.
  Shape space;  ///< The result's extents.

  TensorType infer(const TensorType& x) const;
  Expr element(const Index& at, const View& x) const;
};

Value pool(Combiner combiner, const Value& x, const Window& window, const Shape& space);
/// Convolves without bias. The window's taps are the weights'.
Value conv(const Value& x, const Value& weights, const Window& window, std::int64_t groups);

}  // namespace isomorph
