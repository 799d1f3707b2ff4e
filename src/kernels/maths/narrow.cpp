#include <cmath>

#include "kernels/expand.h"
#include "kernels/maths/basics.h"
#include "kernels/maths/functions.h"
#include "support/narrow_float.h"

// These give the same bits as support/narrow_float. No f32 denormal is computed with, which some CPUs are slow at.

namespace isomorph::maths {
namespace {

constexpr int single_mantissa = 23;
constexpr int single_bias = 127;
constexpr int scale_nan = 0xff;

/// What turns a narrow exponent into that of an f32, in place.
int rebias(const NarrowFormat& format) { return (single_bias - format.bias) << single_mantissa; }
double smallest_denormal(const NarrowFormat& format) { return std::ldexp(1, 1 - format.bias - format.mantissa_bits); }

/// `code` is an i32, as in `encode`.
Expr decode(DType dtype, const Expr& code) {
  if (dtype == DType::bf16) return bitcast(DType::f32, code << 16);
  if (dtype == DType::f8e8m0) {
    const Expr power = bitcast(DType::f32, max(code << single_mantissa, 1 << (single_mantissa - 1)));
    return select(code == scale_nan, not_a_number, power);
  }
  const NarrowFormat format = format_of(dtype);
  const Expr size = code & (format.sign() - 1);
  const Expr normal = bitcast(DType::f32, (size << (single_mantissa - format.mantissa_bits)) + rebias(format));
  Expr value = select(size < 1 << format.mantissa_bits, cast(DType::f32, size) * smallest_denormal(format), normal);
  if (format.specials == Specials::ieee) value = select(size == format.infinity(), infinity, value);
  switch (format.specials) {
    case Specials::none: break;
    case Specials::ieee: value = select(size > format.infinity(), not_a_number, value); break;
    case Specials::nan_all_ones: value = select(size > format.largest(), not_a_number, value); break;
    case Specials::nan_negative_zero: value = select(code == format.sign(), not_a_number, value); break;
  }
  return times_sign(value, bitcast(DType::f32, code << (32 - bits_of(dtype))));
}

/// The code of a magnitude, were the exponent unbounded.
Expr magnitude_code(const NarrowFormat& format, const Expr& size) {
  const int dropped = single_mantissa - format.mantissa_bits;
  const Expr to_even = ((bits_in(size) >> dropped) & 1) + ((1 << (dropped - 1)) - 1 - rebias(format));
  Expr normal = (bits_in(size) + to_even) >> dropped;
  if (format.bias == single_bias) return normal;
  // The last bit of a sum with this is worth one denormal step.
  const Expr anchor = like(size, std::ldexp(smallest_denormal(format), single_mantissa));
  return select(size < std::ldexp(1, 1 - format.bias), bits_in(size + anchor) - bits_in(anchor), normal);
}

/// Halfway between two powers rounds up.
Expr encode_scale(const Expr& x) {
  constexpr int half = 1 << (single_mantissa - 1);
  const Expr code = select(bits_in(x) < half + (half / 2), 0, (bits_in(x) + half) >> single_mantissa);
  return select(bits_in(x) > 0 && !is_nan(x), code, scale_nan);
}

Expr encode(DType dtype, const Expr& x) {
  if (dtype == DType::f8e8m0) return encode_scale(x);
  const NarrowFormat format = format_of(dtype);
  const Expr sign = (bits_in(x) >> 31) & format.sign();
  const Expr size = min(magnitude_code(format, abs(x)), format.largest() + 1);
  switch (format.specials) {
    case Specials::none: return select(is_nan(x), sign ^ format.sign(), sign | min(size, format.largest()));
    case Specials::ieee: return sign | select(is_nan(x), format.infinity() | 1U << (format.mantissa_bits - 1), size);
    case Specials::nan_all_ones: return sign | size;
    case Specials::nan_negative_zero: break;
  }
  return select(size == 0 || size == format.sign(), size, sign | size);
}

/// An f32 that rounds to a narrower type as `value` would: what is lost sets the last bit.
Expr rounded_to_odd(const Expr& value) {
  if (value.dtype() == DType::f32 || bits_of(value.dtype()) <= 16) return cast(DType::f32, value);
  const Expr exact = cast(DType::f64, value);
  const Expr nearest = cast(DType::f32, exact);
  const Expr back = cast(DType::f64, nearest);
  const Expr toward_zero = bits_in(nearest) - cast(DType::i32, abs(back) > abs(exact));
  return bitcast(DType::f32, toward_zero | cast(DType::i32, back != exact));
}

}  // namespace

Expr widen(DType narrow, const Expr& carrier) {
  if (is_float(narrow)) return decode(narrow, cast(DType::i32, carrier));
  const int spare = 8 - bits_of(narrow);
  return cast(is_signed(narrow) ? DType::i8 : DType::u8, carrier) << spare >> spare;
}

Expr narrow_to(DType narrow, const Expr& value) {
  if (is_float(narrow)) return cast(carrier_of(narrow), encode(narrow, rounded_to_odd(value)));
  const int values = 1 << bits_of(narrow);
  const int lowest = is_signed(narrow) ? -values / 2 : 0;
  const Expr integer = is_float(value.dtype()) ? cast(DType::i8, clamp(value, lowest, lowest + values - 1)) : value;
  return cast(DType::u8, integer) & (values - 1);
}

}  // namespace isomorph::maths
