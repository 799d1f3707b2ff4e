#include "support/narrow_float.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "support/error.h"

namespace isomorph {

NarrowFormat format_of(DType dtype) {
  switch (dtype) {
    case DType::f4e2m1: return {2, 1, 1, Specials::none};
    case DType::f6e2m3: return {2, 3, 1, Specials::none};
    case DType::f6e3m2: return {3, 2, 3, Specials::none};
    case DType::f8e4m3fn: return {4, 3, 7, Specials::nan_all_ones};
    case DType::f8e4m3fnuz: return {4, 3, 8, Specials::nan_negative_zero};
    case DType::f8e5m2: return {5, 2, 15, Specials::ieee};
    case DType::f8e5m2fnuz: return {5, 2, 16, Specials::nan_negative_zero};
    case DType::f16: return {5, 10, 15, Specials::ieee};
    case DType::bf16: return {8, 7, 127, Specials::ieee};
    default: internal_error("not a narrow float with a mantissa");
  }
}

namespace {

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
constexpr int scale_bias = 127;
constexpr std::uint16_t scale_nan = 0xff;

double power_of_two(int exponent) { return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52); }
int exponent_of(double magnitude) { return static_cast<int>(std::bit_cast<std::uint64_t>(magnitude) >> 52) - 1023; }

/// f8e8m0 is a bare exponent. Halfway between two powers rounds up.
std::uint16_t encode_scale(double value) {
  if (!(value > 0)) return scale_nan;
  return static_cast<std::uint16_t>(std::clamp<int>(exponent_of(value + value / 3) + scale_bias, 0, scale_nan));
}

/// The code of a magnitude, were the exponent unbounded.
std::uint32_t magnitude_code(const NarrowFormat& format, double magnitude) {
  constexpr int beyond_every_format = 200;
  magnitude = std::min(magnitude, power_of_two(beyond_every_format));
  const int exponent = std::max(exponent_of(magnitude), 1 - format.bias);
  // Adding 2^52 rounds to an integer, ties to even. A carry out of the mantissa lands in the exponent.
  const double steps = magnitude * power_of_two(format.mantissa_bits - exponent) + 0x1p52 - 0x1p52;
  return (static_cast<std::uint32_t>(exponent + format.bias - 1) << format.mantissa_bits) +
         static_cast<std::uint32_t>(steps);
}

std::uint32_t encode_nan(const NarrowFormat& format, std::uint32_t sign) {
  switch (format.specials) {
    case Specials::none: return sign ^ format.sign();
    case Specials::ieee: return sign | format.infinity() | (1U << (format.mantissa_bits - 1));
    case Specials::nan_all_ones: return sign | (format.sign() - 1);
    case Specials::nan_negative_zero: break;
  }
  return format.sign();
}

std::uint32_t encode(const NarrowFormat& format, double value) {
  const std::uint32_t sign = std::signbit(value) ? format.sign() : 0;
  if (std::isnan(value)) return encode_nan(format, sign);
  const std::uint32_t code = magnitude_code(format, std::abs(value));
  if (code == 0 && format.specials == Specials::nan_negative_zero) return 0;
  if (code <= format.largest()) return sign | code;
  if (format.specials == Specials::ieee) return sign | format.infinity();
  return format.specials == Specials::none ? sign | format.largest() : encode_nan(format, sign);
}

float decode_magnitude(const NarrowFormat& format, std::uint32_t code) {
  if (code > format.largest()) {
    const bool infinite = format.specials == Specials::ieee && code == format.infinity();
    return infinite ? std::numeric_limits<float>::infinity() : not_a_number;
  }
  const int exponent = std::max(static_cast<int>(code >> format.mantissa_bits), 1);
  const std::uint32_t steps = code - (static_cast<std::uint32_t>(exponent - 1) << format.mantissa_bits);
  return static_cast<float>(steps * power_of_two(exponent - format.bias - format.mantissa_bits));
}

}  // namespace

float decode_narrow(DType dtype, std::uint16_t bits) {
  if (dtype == DType::f8e8m0) {
    return bits == scale_nan ? not_a_number : static_cast<float>(power_of_two(bits - scale_bias));
  }
  const NarrowFormat format = format_of(dtype);
  if (format.specials == Specials::nan_negative_zero && bits == format.sign()) return not_a_number;
  const float magnitude = decode_magnitude(format, bits & (format.sign() - 1));
  return (bits & format.sign()) != 0 ? -magnitude : magnitude;
}

std::uint16_t encode_narrow(DType dtype, double value) {
  return dtype == DType::f8e8m0 ? encode_scale(value) : static_cast<std::uint16_t>(encode(format_of(dtype), value));
}

double round_to(DType dtype, double value) {
  if (is_narrow_float(dtype)) return decode_narrow(dtype, encode_narrow(dtype, value));
  return dtype == DType::f32 ? static_cast<float>(value) : value;
}

}  // namespace isomorph
