#pragma once

#include <cstdint>
#include <string>
#include "support/dtype.h"

namespace isomorph {

/// In bytes. Tensors, scratch and the buffers of an arena start at multiples of it.
constexpr int cache_line = 64;

/// For a `value` that is not negative.
constexpr std::int64_t ceil_div(std::int64_t value, std::int64_t step) { return (value + step - 1) / step; }
constexpr std::int64_t round_up(std::int64_t value, std::int64_t step) { return ceil_div(value, step) * step; }

/// Keeps the low bits that the integer type has, and extends them again.
inline std::int64_t wrap_to(DType dtype, std::uint64_t bits) {
  const int spare = 64 - bits_of(dtype);
  bits <<= spare;
  return is_signed(dtype) ? static_cast<std::int64_t>(bits) >> spare : static_cast<std::int64_t>(bits >> spare);
}

/// Seven bits a byte, the lowest first.
inline void append_varint(std::string& bytes, std::uint64_t bits) {
  for (; bits >= 0x80; bits >>= 7U) bytes.push_back(static_cast<char>(bits | 0x80U));
  bytes.push_back(static_cast<char>(bits));
}

}  // namespace isomorph
