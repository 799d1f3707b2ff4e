#pragma once

#include <cstdint>

#include "support/dtype.h"

namespace isomorph {

/// Which codes are not numbers.
enum class Specials : std::uint8_t {
  none,
  ieee,               ///< The largest exponent holds infinity and NaN.
  nan_all_ones,       ///< The largest magnitude is NaN.
  nan_negative_zero,  ///< The sign bit alone is NaN.
};

/// The layout of a narrow float.
struct NarrowFormat {
  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;

  std::uint32_t sign() const { return 1U << (exponent_bits + mantissa_bits); }
  std::uint32_t infinity() const { return sign() - (1U << mantissa_bits); }
  std::uint32_t largest() const {
    if (specials == Specials::ieee) return infinity() - 1;
    return sign() - (specials == Specials::nan_all_ones ? 2 : 1);
  }
};

/// For any narrow float but f8e8m0, which is a bare exponent.
NarrowFormat format_of(DType dtype);

}  // namespace isomorph
