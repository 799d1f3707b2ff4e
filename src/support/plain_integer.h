#pragma once

#include <bit>
#include <cstdint>

namespace isomorph {

/// Whether it is short enough for a size, a rate, a mask or a type's limit. Any other may be a key.
constexpr bool is_plain_integer(std::int64_t value) {
  constexpr int most_significant_bits = 18;
  const auto is_round = [](std::uint64_t bits) {
    return 64 - std::countl_zero(bits) - std::countr_zero(bits) <= most_significant_bits;
  };
  const auto bits = static_cast<std::uint64_t>(value < 0 ? ~value : value);
  return is_round(bits) || is_round(bits + 1);
}

}  // namespace isomorph
