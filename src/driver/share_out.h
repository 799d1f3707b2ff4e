#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "driver/options.h"

namespace isomorph {

/// Calls `compile` for each position, on at most `threads` threads, the calling one among them. Each call has a
/// ForkBarrier, so a child never finds LLVM's locks held.
void share_out(std::span<const std::size_t> positions, int threads, const std::function<void(std::size_t)>& compile,
               const Progress& progress);

}  // namespace isomorph
