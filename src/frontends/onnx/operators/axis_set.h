#pragma once

#include <algorithm>

#include "ops/axes.h"

namespace isomorph {

/// The axes to reduce or squeeze, among which ONNX Runtime accepts repeats.
inline Axes axis_set(Axes axes, std::int64_t rank) {
  for (std::int64_t& axis : axes) axis = normalize_axis(axis, rank);
  std::ranges::sort(axes);
  axes.erase(std::ranges::unique(axes).begin(), axes.end());
  return axes;
}

}  // namespace isomorph
