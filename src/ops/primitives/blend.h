#pragma once

#include "ir/builder.h"

namespace isomorph {

/// What each point reads along one axis of an image. Both broadcast to [batch, taps, points...].
struct BlendTaps {
  Value positions;  ///< i32. A negative one adds nothing, and one past the end reads the last pixel.
  Value weights;
};

/// The weighted sums of the pixels around some points: [batch, channels, points...], in the weights' type. `x` is
/// [images, channels, space...], and the i32 `images` [batch] says which of them each row of points lies in.
Value blend_pixels(const Value& x, const Value& images, const std::vector<BlendTaps>& axes);

}  // namespace isomorph
