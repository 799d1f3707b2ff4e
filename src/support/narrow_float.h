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

}  // namespace isomorph
