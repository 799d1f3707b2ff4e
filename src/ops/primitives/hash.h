#pragma once

#include "ir/builder.h"

namespace isomorph {

/// The u32 MurmurHash3 of the bytes of each element, which is a string or a number of 32 or 64 bits.
Value murmur_hash(const Value& x, std::uint32_t seed);

}  // namespace isomorph
