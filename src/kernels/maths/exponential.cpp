#include <array>
#include <cmath>
#include <numbers>

#include "kernels/maths/basics.h"
#include "kernels/maths/functions.h"

// Coefficients that are written out are minimax fits of the relative error; the rest are Taylor's.

namespace isomorph::maths {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

/// An unevaluated sum, which carries about twice the precision of its type.
struct Pair {
  Expr high;
  Expr low;
};

/// ln 2, with a high part so short that its product with any exponent is exact.
Pair split_ln2(const Expr& x) {
  if (is_single(x)) return {like(x, 0x1.62ep-1), like(x, 0x1.0bfbe8e7bcd5ep-15)};
  return {0x1.62e42feep-1, 0x1.a39ef35793c76p-33};
}

/// x = doublings * ln 2 + rest, where the rest is within ln 2 / 2 of zero.
struct Reduced {
  Expr doublings;
  Expr rest;
  Pair exact_rest;
};

Reduced reduce(const Expr& x) {
  // Beyond these, even half of exp(x) is zero or infinite.
  const Expr bounded = is_single(x) ? clamp(x, -104, 90) : clamp(x, -746, 711);
  const Expr doublings = round(bounded * log2e);
  const Pair step = split_ln2(x);
  const Expr most = fma(doublings, -step.high, bounded);
  return {doublings, fma(doublings, -step.low, most), {most, doublings * -step.low}};
}

/// exp(rest) - 1 - rest.
Expr exp_tail(const Expr& rest, int terms) {
  return rest * rest * series(rest, terms, [](int k) { return inverse_factorial(k + 2); });
}

Expr expm1_of_rest(const Expr& rest) { return rest + exp_tail(rest, is_single(rest) ? 6 : 12); }

/// exp(rest * unit), where that product is within ln 2 / 2 of zero. Every f32 exponential ends here.
Expr single_exp_of_rest(const Expr& rest, double unit) {
  static constexpr std::array fit{1.0, 0.999999702, 0.499991506, 0.166676372, 0.0418979637, 0.0082903076};
  return series(rest, fit.size(), [&](int power) { return fit[power] * std::pow(unit, power); });
}

Expr exp_of_rest(const Expr& rest) { return is_single(rest) ? single_exp_of_rest(rest, 1) : expm1_of_rest(rest) + 1; }

/// Finite even where exp(x) is not.
Expr half_exp(const Expr& x) {
  const Reduced reduced = reduce(x);
  return scale(exp_of_rest(reduced.rest), reduced.doublings - 1);
}

/// x = 2^exponent * (1 + offset), where 1 + offset lies between the roots of 1/2 and 2.
struct Normalised {
  Expr exponent;
  Expr offset;
};

/// For a positive normal number.
Normalised normalise(const Expr& x) {
  const Expr exponent = (bits_in(x) - bits_in(like(x, std::numbers::sqrt2 / 2))) >> mantissa_bits(x);
  const Expr mantissa = bitcast(x.dtype(), bits_in(x) - (exponent << mantissa_bits(x)));
  return {cast(x.dtype(), cast(DType::i32, exponent)), mantissa - 1};
}

Normalised normalise_with_denormals(const Expr& x) {
  const Expr denormal = x < (is_single(x) ? 0x1p-126 : 0x1p-1022);
  const auto [exponent, offset] = normalise(select(denormal, x * std::ldexp(1, mantissa_bits(x)), x));
  return {select(denormal, exponent - mantissa_bits(x), exponent), offset};
}

/// Terms from `first` on of (2 atanh(s) - 2 s) / s^3, as a series in s^2.
Expr atanh_series(const Expr& square, int first, int terms) {
  return series(square, terms, [&](int k) { return 2.0 / ((2 * (first + k)) + 3); });
}

/// log(1 + f) is 2 atanh(s) for s = f / (2 + f), and 2 s is f - s f.
Expr log_of(const Normalised& x, int terms) {
  const Expr s = x.offset / (x.offset + 2);
  const Expr square = s * s;
  const Expr correction = s * fma(square, atanh_series(square, 0, terms), -x.offset);
  const Pair step = split_ln2(s);
  return fma(x.exponent, step.high, x.offset + fma(x.exponent, step.low, correction));
}

Pair exact_sum(const Expr& a, const Expr& b) {
  const Expr sum = a + b;
  const Expr from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

Pair exact_product(const Expr& a, const Expr& b) {
  const auto split = [](const Expr& x) {
    const Expr high = bitcast(DType::f64, bits_in(x) & -(1 << 27));
    return Pair{high, x - high};
  };
  const auto [a_high, a_low] = split(a);
  const auto [b_high, b_low] = split(b);
  const Expr product = a * b;
  return {product, fma(a_low, b_low, fma(a_low, b_high, fma(a_high, b_low, fma(a_high, b_high, -product))))};
}

Pair operator+(const Pair& a, const Pair& b) {
  const Pair sum = exact_sum(a.high, b.high);
  return exact_sum(sum.high, sum.low + a.low + b.low);
}

Pair operator*(const Pair& a, const Pair& b) {
  const Pair product = exact_product(a.high, b.high);
  return {product.high, fma(a.high, b.low, fma(a.low, b.high, product.low))};
}

/// As `log_of`, to about 65 bits.
Pair precise_log(const Expr& x) {
  const auto [exponent, offset] = normalise_with_denormals(x);
  const Pair divisor = exact_sum(offset, 2.0);
  const Expr quotient = offset / divisor.high;
  const Pair back = divisor * Pair{quotient, 0.0};
  const Pair s{quotient, (offset - back.high - back.low) / divisor.high};
  const Pair square = s * s;
  const Pair two_thirds{2.0 / 3, 0x1.5555555555555p-55};
  const Pair tail = two_thirds + Pair{square.high * atanh_series(square.high, 1, 11), 0.0};
  const Pair step = split_ln2(x);
  return Pair{exponent * step.high, exponent * step.low} + (Pair{s.high * 2, s.low * 2} + s * square * tail);
}

/// For a positive, finite `x`. The logarithm needs more precision than the result, so that exact powers come out exact.
Expr positive_pow(const Expr& x, const Expr& y) {
  const Expr power = clamp(y, -0x1p70, 0x1p70);
  if (is_single(x)) {
    const Reduced reduced = reduce(cast(DType::f64, power) * log_of(normalise(cast(DType::f64, x)), 6));
    return cast(DType::f32, scale(reduced.rest + exp_tail(reduced.rest, 7) + 1, reduced.doublings));
  }
  const Pair exponent = precise_log(x) * Pair{power, 0.0};
  const Reduced reduced = reduce(exponent.high);
  // The low part is large only when the high one decides the result.
  const Pair rest = exact_sum(reduced.exact_rest.high, reduced.exact_rest.low + clamp(exponent.low, -0x1p-30, 0x1p-30));
  const Pair head = exact_sum(rest.high, 1.0);
  return scale(head.high + (head.low + fma(rest.low, head.high, exp_tail(rest.high, 13))), reduced.doublings);
}

/// An odd function that rises to 1: x * numerator(x^2) / denominator(x^2), which exceeds 1 at `limit`.
Expr saturating(const Expr& x, double limit, const std::vector<double>& numerator,
                const std::vector<double>& denominator) {
  const Expr bounded = clamp(x, -limit, limit);
  const Expr square = bounded * bounded;
  return clamp(bounded * polynomial(square, numerator) / polynomial(square, denominator), -1, 1);
}

}  // namespace

Expr exp(const Expr& x) {
  const Reduced reduced = reduce(x);
  return scale(exp_of_rest(reduced.rest), reduced.doublings);
}

Expr quick_exp(const Expr& x, double sign) {
  // Both `fraction` and `scale` round down, so the half makes them round to nearest.
  const Expr doublings = fma(x, sign * log2e, 0.5);
  return scale(single_exp_of_rest(apply(Op::fraction, {doublings}) - 0.5, ln2), doublings);
}

Expr expm1(const Expr& x) {
  const Reduced reduced = reduce(max(x, -40));
  const Expr half = scale(like(x, 1), reduced.doublings - 1);
  const Expr result = fma(half, expm1_of_rest(reduced.rest), half - 0.5) * 2;
  const Expr overflows = reduced.doublings > (is_single(x) ? 128 : 1024);
  return select(abs(x) < 0x1p-60, x, select(overflows, like(x, infinity), result));
}

Expr log(const Expr& x) {
  const Expr special = select(x == 0, like(x, -infinity), select(x < 0, like(x, not_a_number), x));
  return select(x > 0 && x < infinity, log_of(normalise_with_denormals(x), is_single(x) ? 4 : 10), special);
}

Expr log1p(const Expr& x) {
  const Expr sum = x + 1;
  const Expr lost = select(sum > 0 && sum < infinity, (x - (sum - 1)) / sum, 0);
  return select(sum == 1, x, log(sum) + lost);
}

Expr pow(const Expr& x, const Expr& y) {
  if (y.as_real() == 2) return x * x;
  if (y.as_real() == 3) return x * x * x;
  const Expr size = abs(x);
  const Expr extreme = select((size == 0) == (y < 0), like(x, infinity), 0);
  const Expr ordinary = size > 0 && size < infinity;
  const Expr magnitude = select(ordinary, positive_pow(size, y), extreme);
  const Expr whole = floor(y) == y;
  const Expr odd = whole && floor(y * 0.5) * 2 != y;
  const Expr undefined = is_nan(x) || is_nan(y) || (x < 0 && ordinary && !whole);
  const Expr result = select(undefined, not_a_number, select(odd, times_sign(magnitude, x), magnitude));
  return select(y == 0 || x == 1, 1, result);
}

Expr sigmoid(const Expr& x) {
  if (!is_single(x)) {
    const Expr small = exp(-abs(x));
    return select(x < 0, small, 1) / (small + 1);
  }
  return 1 / (quick_exp(x, -1) + 1);
}

Expr sigmoid_without_scale(const Expr& x) {
  // Adding `shifter` leaves the nearest integer, plus the exponent's bias, in the low bits. The ends give 0 and
  // infinity.
  constexpr double shifter = 0x1.8p23 + 127;
  const Expr doublings = clamp(x * -log2e, -127, 128);
  const Expr shifted = doublings + shifter;
  const Expr mantissa = single_exp_of_rest(doublings - (shifted - shifter), ln2);
  return 1 / fma(mantissa, bitcast(DType::f32, bitcast(DType::u32, shifted) << 23), 1);
}

Expr erf(const Expr& x) {
  if (is_single(x)) {
    return saturating(x, 4.3, {1.12837917, 0.189160302, 0.0526017994, 0.00371657242, 0.000284564187, 2.07041217e-06},
                      {1, 0.500971913, 0.113610066, 0.0148710413, 0.00115205965, 3.82844373e-05});
  }
  const Expr size = min(abs(x), 6);
  const Expr square = size * size;
  const Expr near = size * series(-square, 19, [](int k) {
                      return 2 * std::numbers::inv_sqrtpi * inverse_factorial(k) / ((2 * k) + 1);
                    });
  // erfc(x) exp(x^2) on [1, 6].
  const Expr scaled =
      polynomial((size - 3) / (size + 3),
                 {0.17900115118138996, -0.32623356004303716, 0.24560380171233195, -0.15011593650078744,
                  0.07166583719774874, -0.024392499318273194, 0.004269136347508256, 0.0007077464443901538,
                  -0.0005970623517093284, 4.525472635483354e-05, 6.406182073530546e-05, -1.284889451252353e-05,
                  -8.008021319412685e-06, 2.023603179641757e-06, 1.2801900862962662e-06});
  return times_sign(select(size < 1, near, 1 - exp(-square) * scaled), x);
}

Expr sinh(const Expr& x) {
  const Expr size = abs(x);
  const Expr near =
      size * series(size * size, is_single(x) ? 6 : 10, [](int k) { return inverse_factorial((2 * k) + 1); });
  const Expr half = half_exp(size);
  return times_sign(select(size < 1, near, half - 0.25 / half), x);
}

Expr cosh(const Expr& x) {
  const Expr half = half_exp(abs(x));
  return half + 0.25 / half;
}

Expr tanh(const Expr& x) {
  if (is_single(x)) {
    return saturating(x, 10, {1, 0.133839801, 0.00349899661, 2.06612731e-05, 1.34198359e-08},
                      {1, 0.46717301, 0.0258902088, 0.000329103932, 7.80473499e-07});
  }
  const Expr growth = expm1(min(abs(x), 20) * 2);
  return times_sign(growth / (growth + 2), x);
}

// Beyond 2^28, asinh and acosh are log(2 x), and the square might overflow.

Expr asinh(const Expr& x) {
  const Expr size = abs(x);
  const Expr large = size > 0x1p28;
  const Expr square = size * size;
  const Expr logarithm = log1p(select(large, size - 1, size + square / (sqrt(square + 1) + 1)));
  return times_sign(select(large, logarithm + ln2, logarithm), x);
}

Expr acosh(const Expr& x) {
  const Expr excess = x - 1;
  const Expr large = x > 0x1p28;
  const Expr logarithm = log1p(select(large, excess, excess + sqrt(excess * (x + 1))));
  return select(x < 1, not_a_number, select(large, logarithm + ln2, logarithm));
}

Expr atanh(const Expr& x) {
  const Expr size = abs(x);
  return times_sign(log1p(size * 2 / (1 - size)) * 0.5, x);
}

}  // namespace isomorph::maths
