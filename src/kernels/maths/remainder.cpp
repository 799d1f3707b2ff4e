#include "kernels/maths/basics.h"
#include "kernels/maths/functions.h"

// With integer mantissas, a remainder is mantissa(a) * 2^gap modulo mantissa(b). Squaring reaches any gap between
// the exponents in a few steps, so no loop is needed.

namespace isomorph::maths {
namespace {

struct Unpacked {
  Expr exponent;  ///< Biased, and 1 for a denormal.
  Expr mantissa;
};

Unpacked unpack(const Expr& size) {
  const Expr exponent = max(bits_in(size) >> 52, 1);
  return {exponent, bits_in(size) - ((exponent - 1) << 52)};
}

Expr real(const Expr& integer) { return cast(DType::f64, integer); }

/// Takes the multiple of `modulus` nearest to `estimate` from `value`, which may have wrapped.
Expr reduce(const Expr& value, const Expr& estimate, const Expr& modulus) {
  return value - cast(DType::i64, round(estimate / real(modulus))) * modulus;
}

/// Within about half of `modulus` of zero.
Expr multiply_modulo(const Expr& a, const Expr& b, const Expr& modulus) {
  const Expr rough = reduce(a * b, real(a) * real(b), modulus);
  return reduce(rough, real(rough), modulus);
}

/// For f64 sizes whose exponents are less than 2^(steps + 5) apart.
Expr positive_remainder(const Expr& a, const Expr& b, int steps) {
  const Unpacked dividend = unpack(a);
  const auto [exponent, modulus] = unpack(b);
  const Expr gap = dividend.exponent - exponent;
  const Expr start = 1 << (gap >> steps);
  Expr power = reduce(start, real(start), modulus);
  for (int bit = steps - 1; bit >= 0; --bit) power = multiply_modulo(power, power << ((gap >> bit) & 1), modulus);
  const Expr rest = multiply_modulo(dividend.mantissa, power, modulus);
  return real(select(rest < 0, rest + modulus, rest)) * 0x1p-52 * bitcast(DType::f64, exponent << 52);
}

Expr any_remainder(const Expr& a, const Expr& b) {
  const Expr size = positive_remainder(cast(DType::f64, abs(a)), cast(DType::f64, abs(b)), is_single(a) ? 4 : 6);
  const Expr result = select(abs(a) < abs(b), a, times_sign(cast(a.dtype(), size), a));
  return select(abs(a) < infinity && abs(b) > 0, result, not_a_number);
}

}  // namespace

Expr remainder(const Expr& a, const Expr& b) {
  // A quotient of 24 bits times either half of the divisor is exact in f64, and so is each difference.
  const Expr dividend = cast(DType::f64, abs(a));
  const Expr divisor = cast(DType::f64, abs(b));
  const Expr high = is_single(a) ? divisor : bitcast(DType::f64, bits_in(divisor) >> 27 << 27);
  const Expr quotient = round(dividend / divisor);
  const Expr rest = dividend - quotient * high - quotient * (divisor - high);
  const Expr size = select(dividend < divisor, dividend, select(rest < 0, rest + divisor, rest));
  const Expr is_moderate = dividend < divisor * 0x1p24 && divisor < 0x1p990;
  return when(is_moderate, times_sign(cast(a.dtype(), size), a), any_remainder(a, b));
}

}  // namespace isomorph::maths
