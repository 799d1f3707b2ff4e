#pragma once

#include <array>

#include "ops/primitives/reduce.h"

namespace isomorph {

/// What each point reads along one axis of an image. Both broadcast to [batch, taps, points...].
struct BlendTaps {
  Value positions;  ///< i32. -1 stands for a zero, a lower one is left out, and one past the end reads the last.
  Value weights;
};

/// The operands are the pixels, [images, space..., channels], the images, and then the positions and the weights of
/// each axis. Positions are clamped, not checked, so that a vector of them needs no mask.
struct BlendPixels {
  static constexpr std::string_view name = "blend_pixels";
  static constexpr std::array fields{"combiner"};
  static constexpr Access access = Access::window;
  Combiner combiner;

  TensorType infer(std::span<const TensorType> operands) const;
  Expr element(const Index& at, Views operands) const;
};

/// The weighted pixels around some points, combined: [batch, channels, points...], in the weights' type. `x` is
/// [images, channels, space...], and the i32 `images` [batch] says which of them each row of points lies in.
Value blend_pixels(const Value& x, const Value& images, const std::vector<BlendTaps>& axes,
                   Combiner combiner = Combiner::sum);

}  // namespace isomorph
