#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace isomorph {

/// A buffer that is in use from launch `first` to launch `last`.
struct Lifetime {
  std::int64_t first;
  std::int64_t last;
  std::int64_t bytes;
  std::int64_t offset = 0;
};

/// Gives the buffers, which are ordered by `first`, offsets that are multiples of 64, so that two in use at once never
/// overlap. Returns the bytes that they span.
std::int64_t plan_arena(std::span<Lifetime> buffers);

}  // namespace isomorph
