#pragma once

#include <cstdint>

#include "support/dtype.h"

// Conversions for the float types narrower than f32. They give the same bits as ml_dtypes.

namespace isomorph {

constexpr bool is_narrow_float(DType dtype) { return is_float(dtype) && dtype < DType::f32; }

/// The exact value of a narrow float.
float decode_narrow(DType dtype, std::uint16_t bits);

/// Rounds to nearest even. What is too large gives infinity, else NaN, else the largest value: the first that the
/// type has. NaN gives zero in a type without it. f8e8m0 has no zero and no sign, and gives NaN for those.
std::uint16_t encode_narrow(DType dtype, double value);

/// `value` rounded to any float type.
double round_to(DType dtype, double value);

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
