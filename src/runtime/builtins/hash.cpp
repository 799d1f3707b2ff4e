#include <bit>
#include <cstring>

#include "runtime/builtins/arguments.h"

// The routine of ops/primitives/hash.h.

namespace isomorph {
namespace {

std::uint32_t scrambled(std::uint32_t word) { return std::rotl(word * 0xcc9e2d51U, 15) * 0x1b873593U; }

/// With a fixed `Extent`, its loops unroll.
template <std::size_t Extent>
std::uint32_t hash_bytes(std::span<const std::byte, Extent> bytes, std::uint32_t state) {
  const std::size_t whole = bytes.size() / 4 * 4;
  for (std::size_t first = 0; first < whole; first += 4) {
    std::uint32_t word = 0;
    std::memcpy(&word, &bytes[first], 4);
    state = (std::rotl(state ^ scrambled(word), 13) * 5) + 0xe6546b64U;
  }
  std::uint32_t rest = 0;
  for (std::size_t i = bytes.size(); i > whole; --i) rest = (rest << 8U) | std::to_integer<std::uint32_t>(bytes[i - 1]);
  state ^= scrambled(rest) ^ static_cast<std::uint32_t>(bytes.size());
  state = (state ^ (state >> 16U)) * 0x85ebca6bU;
  state = (state ^ (state >> 13U)) * 0xc2b2ae35U;
  return state ^ (state >> 16U);
}

template <std::size_t Size>
Tensor hash_numbers(const Tensor& x, std::uint32_t seed) {
  Tensor result = Tensor::allocate(DType::u32, x.shape());
  std::span<const std::byte> rest = x.bytes();
  for (std::uint32_t& hash : result.mutable_elements<std::uint32_t>()) {
    hash = hash_bytes(rest.first<Size>(), seed);
    rest = rest.subspan(Size);
  }
  return result;
}

Object murmur_hash(Arguments arguments) {
  const Tensor& x = arguments[0].tensor();
  const auto seed = static_cast<std::uint32_t>(only<std::int64_t>(arguments[1]));
  if (x.dtype() != DType::string) return size_of(x.dtype()) == 4 ? hash_numbers<4>(x, seed) : hash_numbers<8>(x, seed);
  return map_elements<std::string>(
      x, DType::u32, [&](const std::string& text) { return hash_bytes(std::as_bytes(std::span(text)), seed); });
}

const bool registered = register_builtin("murmur_hash", murmur_hash);

}  // namespace
}  // namespace isomorph
