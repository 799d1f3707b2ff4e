#pragma once

#include <array>
#include <cstdint>
#include <random>

/// libFuzzer's own changes to bytes. Returns the new size.
extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t most);

using Random = std::minstd_rand;

/// Mostly small, as axes, sizes and types are; otherwise near a power of two.
inline std::int64_t telling_integer(Random& random) {
  if (random() % 4 != 0) return static_cast<std::int64_t>(random() % (random() % 2 == 0 ? 7 : 32)) - 2;
  constexpr std::array powers{7, 16, 31, 32, 40, 62, 63};
  const std::uint64_t near = (std::uint64_t{1} << powers.at(random() % powers.size())) - (random() % 2);
  return static_cast<std::int64_t>(random() % 4 == 0 ? -near : near);
}
