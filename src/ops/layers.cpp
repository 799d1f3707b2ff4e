#include "ops/layers.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace isomorph {
namespace {

bool fits_bf16(float weight) { return (std::bit_cast<std::uint32_t>(weight) & 0xffffU) == 0; }

/// Eleven significant bits, and a whole number of f16's smallest steps.
bool fits_f16(float weight) {
  const float steps = weight * 0x1p24F;
  return (std::bit_cast<std::uint32_t>(weight) & 0x1fffU) == 0 && std::abs(weight) <= 65504 &&
         steps == static_cast<float>(static_cast<std::int64_t>(steps));
}

}  // namespace

bool is_pointwise(const Conv& conv, const Shape& input, const Shape& weights) {
  for (std::size_t i = 0; i < conv.space.size(); ++i) {
    const bool keeps_pixels = conv.strides[i] == 1 && conv.pads[i].is(0) && conv.space[i].same_as(input[i + 2]);
    if (!keeps_pixels || !weights[i + 2].is(1)) return false;
  }
  return conv.groups == 1 && (conv.space.size() == 1 || conv.space.size() == 2);
}

DType storage_for(std::span<const float> weights, bool has_f16) {
  constexpr std::size_t least_worth_narrowing = 1024;
  if (weights.size() < least_worth_narrowing) return DType::f32;
  if (std::ranges::all_of(weights, fits_bf16)) return DType::bf16;
  return has_f16 && std::ranges::all_of(weights, fits_f16) ? DType::f16 : DType::f32;
}

}  // namespace isomorph
