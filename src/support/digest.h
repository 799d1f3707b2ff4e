#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace isomorph {

/// XXH3, 128 bits.
struct Digest {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  bool operator==(const Digest&) const = default;
  std::string hex() const;
};

Digest digest_of(std::span<const std::byte> bytes);

}  // namespace isomorph
