#pragma once

#include <cstdint>
#include <vector>

#include "ir/builder.h"

namespace isomorph {

/// How an image is read between and beyond its pixels, whose centres lie at whole coordinates.
struct Sampler {
  enum class Filter : std::uint8_t { linear, nearest, cubic };
  enum class Outside : std::uint8_t { zero, edge, reflect };

  Filter filter = Filter::linear;
  Outside outside = Outside::zero;
  bool mirror_at_centres = false;  ///< Of the outermost pixels; else at their outer edges.

  /// The weighted pixels [batch, channels, taps, points] that add up to `x` [batch, channels, space...] at some
  /// points. There are coordinates [batch, points] for each axis of the space.
  Value terms(const Value& x, const std::vector<Value>& coordinates) const;
  /// Their sum: [batch, channels, points].
  Value sample(const Value& x, const std::vector<Value>& coordinates) const;
};

}  // namespace isomorph
