#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "kernels/maths/basics.h"
#include "kernels/maths/functions.h"

namespace isomorph::maths {
namespace {

using std::numbers::pi;

/// The binary digits of 1 / (2 pi), after one word for those before the point.
constexpr auto turns_per_radian = std::to_array<std::uint64_t>({
    0x0000000000000000, 0x28be60db9391054a, 0x7f09d5f47d4d3770, 0x36d8a5664f10e410, 0x7f9458eaf7aef158,
    0x6dc91b8e909374b8, 0x01924bba82746487, 0x3f877ac72c4a69cf, 0xba208d7d4baed121, 0x3a671c09ad17df90,
    0x4e64758e60d4ce7d, 0x272117e2ef7e4a0e, 0xc7fe25fff7816603, 0xfbcbc462d6829b47, 0xdb4d9fb3c9f2c26d,
    0xd3d18fd9a797fa8b, 0x5d49eeb1faf97c5e, 0xcf41ce7de294a4ba, 0x9afed7ec47e35742, 0x1580cc11bf1edaea,
});

/// The value of `count` of those digits, from the one numbered `first` after the point.
double digits(int first, int count) {
  double value = 0;
  for (int digit = first; digit < first + count; ++digit) {
    const std::uint64_t word = turns_per_radian.at(1 + (digit / 64));
    value += std::ldexp(static_cast<double>((word >> (63 - (digit % 64))) & 1U), -1 - digit);
  }
  return value;
}

/// A number of quarter turns, of which the low two bits count, and radians within pi / 4 of zero.
struct Angle {
  Expr quadrant;
  Expr rest;
};

/// In f64, an f32 times 29 digits is exact, so whole turns drop out without error at any size.
Angle reduce_single(const Expr& size) {
  constexpr int chunk = 29;
  constexpr int exact_chunks = 5;
  const Expr wide = cast(DType::f64, size);
  Expr turns = wide * digits(0, chunk);
  for (int i = 1; i <= exact_chunks; ++i) {
    turns = fma(wide, digits(i * chunk, i < exact_chunks ? chunk : 53), turns - round(turns));
  }
  const Expr quadrant = round(turns * 4);
  return {bits_in(cast(DType::f32, quadrant) + 0x1.8p23), cast(DType::f32, fma(turns, 4, -quadrant) * (pi / 2))};
}

/// The upper 64 bits of a product of u64 values.
Expr multiply_high(const Expr& a, const Expr& b) {
  const auto low = [](const Expr& x) { return x & 0xffffffff; };
  const Expr first = (a >> 32) * low(b) + (low(a) * low(b) >> 32);
  const Expr second = low(a) * (b >> 32) + low(first);
  return (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32);
}

/// 192 digits of `turns_per_radian`, from the one numbered `position` in it.
std::array<Expr, 3> window_at(const Expr& position) {
  std::array<Expr, 4> words;
  words.fill(constant(DType::u64, 0));
  for (std::size_t first = 0; first + words.size() <= turns_per_radian.size(); ++first) {
    for (std::size_t i = 0; i < words.size(); ++i) {
      words.at(i) = select(position >> 6 == first, turns_per_radian.at(first + i), words.at(i));
    }
  }
  const Expr shift = position & 63;
  const auto joined = [&](std::size_t i) { return words.at(i) << shift | words.at(i + 1) >> (64 - shift); };
  return {joined(0), joined(1), joined(2)};
}

/// Payne and Hanek's reduction: the mantissa times the digits that its exponent picks, as a 128-bit fraction of a turn.
Angle reduce_double(const Expr& size) {
  constexpr std::int64_t hidden_bit = std::int64_t{1} << 52;
  const Expr bits = bitcast(DType::u64, size);
  const Expr mantissa = (bits & (hidden_bit - 1)) | hidden_bit;
  const auto [first, second, third] = window_at((bits >> 52) + (64 - 1075));
  const Expr carried = multiply_high(mantissa, third);
  const Expr low = mantissa * second + carried;
  // The low word will be read as signed, so the high one rounds to nearest.
  const Expr high = mantissa * first + multiply_high(mantissa, second) + cast(DType::u64, low < carried) + (low >> 63);
  const Expr quadrant = (high + (std::int64_t{1} << 61)) >> 62;
  const auto signed_real = [](const Expr& word) { return cast(DType::f64, bitcast(DType::i64, word)); };
  const Expr rest = fma(signed_real(low), 0x1p-64, signed_real(high - (quadrant << 62))) * (pi * 0x1p-63);
  const Expr reduces = size > pi / 4 && size < infinity;
  return {select(reduces, bitcast(DType::i64, quadrant), 0),
          select(reduces, rest, size + (size - size))};  // NOLINT(misc-redundant-expression)
}

Angle reduce(const Expr& x) { return is_single(x) ? reduce_single(abs(x)) : reduce_double(abs(x)); }

Expr sine(const Angle& angle) {
  const Expr& rest = angle.rest;
  const Expr square = -(rest * rest);
  const auto tail = [&](int power) {
    return series(square, is_single(rest) ? 4 : 8, [&](int k) { return inverse_factorial(power + (2 * k)); });
  };
  const Expr value = select((angle.quadrant & 1) == 0, fma(rest * square, tail(3), rest), fma(square, tail(2), 1));
  return select((angle.quadrant & 2) == 0, value, -value);
}

Expr cosine(const Angle& angle) { return sine({angle.quadrant + 1, angle.rest}); }

/// The angle of the point (x, y) in the first quadrant, measured from the nearest multiple of pi / 4.
Expr angle_of(const Expr& y, const Expr& x) {
  constexpr double tan_of_eighth_pi = std::numbers::sqrt2 - 1;
  const Expr flat = y <= x * tan_of_eighth_pi;
  const Expr steep = x <= y * tan_of_eighth_pi;
  const auto pick = [&](const Expr& if_flat, const Expr& if_between, const Expr& if_steep) {
    return select(flat, if_flat, select(steep, if_steep, if_between));
  };
  const Expr slope = pick(y, y - x, -x) / pick(x, y + x, y);
  const Expr square = -(slope * slope);
  const Expr tail = series(square, is_single(y) ? 8 : 20, [](int k) { return 1.0 / ((2 * k) + 3); });
  return pick(like(y, 0), like(y, pi / 4), like(y, pi / 2)) + fma(slope * square, tail, slope);
}

/// sqrt(1 - x^2), without cancellation.
Expr other_side(const Expr& x) { return sqrt((1 - x) * (1 + x)); }

}  // namespace

Expr sin(const Expr& x) { return times_sign(sine(reduce(x)), x); }
Expr cos(const Expr& x) { return cosine(reduce(x)); }

Expr tan(const Expr& x) {
  const Angle angle = reduce(x);
  return times_sign(sine(angle) / cosine(angle), x);
}

Expr asin(const Expr& x) { return times_sign(angle_of(abs(x), other_side(x)), x); }

Expr acos(const Expr& x) {
  const Expr acute = angle_of(other_side(x), abs(x));
  return select(x < 0, pi - acute, acute);
}

Expr atan(const Expr& x) { return times_sign(angle_of(abs(x), like(x, 1)), x); }

}  // namespace isomorph::maths
