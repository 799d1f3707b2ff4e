#pragma once

#include <cstdint>

namespace isomorph {

/// A steady time that takes a few nanoseconds to read, and may be a few milliseconds behind.
std::int64_t coarse_milliseconds();

}  // namespace isomorph
