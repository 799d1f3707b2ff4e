#pragma once

#include <array>

#include "ops/primitives/reduce.h"

namespace isomorph {

/// When a window counts though it sticks out of the padding, by less than a stride.
enum class Overhang : std::uint8_t {
  never,
  if_first,  ///< Pooling, which ONNX Runtime allows on an input that is a little too small.
  if_last,   ///< Pooling that rounds up. The window must start before the padding does.
};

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
  /// The number of positions along each axis. Emits the check that there is one.
  Shape positions(std::span<const Expr> space, Overhang overhang = Overhang::never) const;
};

/// For formulas: one position of a window, with a fresh counter for the taps along each axis.
struct WindowReads {
  Index taps;
  Index positions;     ///< In the operand.
  Expr inside;         ///< Whether they are all within it.
  Index inside_along;  ///< Likewise, for each axis.

  /// `at`, `space` and `extents` cover the axes of the window, in the result and in the operand. `after` is not used.
  WindowReads(const Window& window, std::span<const Expr> at, std::span<const Expr> space,
              std::span<const Expr> extents);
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
/// For each window, the row-major position within its image of the first element that is NaN or equals `maxima`.
Value find_in_windows(const Value& x, const Value& maxima, const Window& window);
/// Convolves without bias. The window's taps are the weights'.
Value conv(const Value& x, const Value& weights, const Window& window, std::int64_t groups);
/// The transpose of `conv`, with weights [channels, outputs / groups, taps...]. The padding is cut from the result.
Value conv_transpose(const Value& x, const Value& weights, const Window& window, std::int64_t groups);

}  // namespace isomorph
