#include <gtest/gtest.h>

#include <cmath>
#include <iostream>
#include <limits>
#include <numbers>
#include <random>

#include "harness.h"

// Holds the vector maths to the bounds in docs/numerics.md. With --gtest_repeat, each round takes new samples.

namespace isomorph {
namespace {

using Real = long double;
constexpr int lanes = 8;

template <class T>
std::vector<T> special_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values{0,
                        0.5,
                        1,
                        2,
                        3,
                        10,
                        1 - Limits::epsilon(),
                        1 + Limits::epsilon(),
                        std::numbers::pi_v<T>,
                        Limits::denorm_min(),
                        Limits::min(),
                        Limits::max(),
                        Limits::infinity(),
                        Limits::quiet_NaN(),
                        std::log(Limits::max()) - T{0.01},
                        std::log(Limits::max()) + T{0.5}};
  // Of all numbers of its type, the one nearest to a multiple of pi / 2.
  values.push_back(sizeof(T) == 4 ? T{16367173 * 0x1p72} : static_cast<T>(6381956970095103 * 0x1p797));
  for (const T value : std::vector(values)) values.push_back(-value);
  return values;
}

/// Every pair of special values, then numbers of any size, then more of the sizes where functions change fastest.
template <class T>
std::array<std::vector<T>, 2> samples(std::mt19937_64& random) {
  std::array<std::vector<T>, 2> columns;
  for (const T a : special_values<T>()) {
    for (const T b : special_values<T>()) {
      columns[0].push_back(a);
      columns[1].push_back(b);
    }
  }
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  for (std::vector<T>& column : columns) {
    for (int i = 0; i < 4000; ++i) column.push_back(std::bit_cast<T>(static_cast<Bits>(random())));
    for (const T limit : {T{1}, T{4}, T{12}, std::log(std::numeric_limits<T>::max()) + 20}) {
      for (int i = 0; i < 3000; ++i) column.push_back(std::uniform_real_distribution<T>(-limit, limit)(random));
    }
    column.resize(column.size() / lanes * lanes);
  }
  return columns;
}

/// Infinite unless NaN, infinity and the sign are right.
template <class T>
double ulps_between(T actual, Real exact) {
  const T rounded = static_cast<T>(exact);
  if (std::isnan(rounded) || std::isnan(actual)) return std::isnan(rounded) == std::isnan(actual) ? 0 : HUGE_VAL;
  if (std::signbit(actual) != std::signbit(rounded)) return HUGE_VAL;
  if (std::isinf(rounded) || exact == 0) return actual == rounded ? 0 : HUGE_VAL;
  const int exponent = std::max(std::ilogb(exact), std::numeric_limits<T>::min_exponent - 1);
  return static_cast<double>(std::ldexp(std::abs(actual - exact), std::numeric_limits<T>::digits - 1 - exponent));
}

struct Function {
  Op op;
  double single_ulps;
  double double_ulps;
  Real (*unary)(Real) = nullptr;
  Real (*binary)(Real, Real) = nullptr;
};

const auto functions = std::to_array<Function>({
    {Op::exp, 3, 1.5, expl},
    {Op::expm1, 2.5, 2.5, expm1l},
    {Op::log, 1.5, 1.5, logl},
    {Op::log1p, 2, 2, log1pl},
    {Op::sigmoid, 4, 3, [](Real x) { return 1 / (1 + std::exp(-x)); }},
    {Op::erf, 7, 3, erfl},
    {Op::tanh, 7, 3, tanhl},
    {Op::sinh, 4, 2.5, sinhl},
    {Op::cosh, 4, 2, coshl},
    {Op::asinh, 3, 3, asinhl},
    {Op::acosh, 3, 3, acoshl},
    {Op::atanh, 3, 3, atanhl},
    {Op::sin, 2, 3, sinl},
    {Op::cos, 2, 3, cosl},
    {Op::tan, 4, 5, tanl},
    {Op::asin, 4, 4, asinl},
    {Op::acos, 4, 4, acosl},
    {Op::atan, 3, 3, atanl},
    {Op::pow, 0.6, 1, nullptr, powl},
    {Op::remainder, 0, 0, nullptr, fmodl},
});

template <class T>
void check_bounds(DType dtype, const std::string& target) {
  static std::mt19937_64 random(1);
  const auto [a, b] = samples<T>(random);
  for (const Function& function : functions) {
    std::vector operands{Tensor::of(dtype, {std::ssize(a)}, a)};
    if (function.binary != nullptr) operands.push_back(Tensor::of(dtype, {std::ssize(b)}, b));
    const Tensor result = run_compiled(function.op, dtype, operands, target, lanes);
    const std::span<const T> actual = result.elements<T>();
    double worst = 0;
    std::size_t culprit = 0;
    for (std::size_t i = 0; i < a.size(); ++i) {
      const Real exact = function.binary != nullptr ? function.binary(a[i], b[i]) : function.unary(a[i]);
      double error = ulps_between(actual[i], exact);
      if (function.op == Op::sigmoid && dtype == DType::f32 && a[i] < 0) {
        error = a[i] < -88 && actual[i] == 0 ? 0 : error + (1.5 * a[i]);
      }
      if (error > worst) std::tie(worst, culprit) = std::pair(error, i);
    }
    std::cout << target << ' ' << name_of(dtype) << ' ' << name_of(function.op) << ": " << worst << " ulp\n";
    EXPECT_LE(worst, dtype == DType::f32 ? function.single_ulps : function.double_ulps)
        << name_of(function.op) << " of " << a[culprit] << ", " << b[culprit] << " gave " << actual[culprit];
  }
}

class Maths : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, Maths, testing::ValuesIn(runnable_targets()));

TEST_P(Maths, SingleStaysWithinItsBounds) { check_bounds<float>(DType::f32, GetParam()); }
TEST_P(Maths, DoubleStaysWithinItsBounds) { check_bounds<double>(DType::f64, GetParam()); }

TEST_P(Maths, SaturatingFunctionsReachOneExactly) {
  const Tensor large = Tensor::of<float>(DType::f32, {4}, {20, 1e3, 1e30, HUGE_VALF});
  for (const Op op : {Op::erf, Op::tanh, Op::sigmoid}) {
    const Tensor result = run_compiled(op, DType::f32, {large}, GetParam(), 4);
    for (const float value : result.elements<float>()) EXPECT_EQ(value, 1) << name_of(op);
  }
}

template <class T>
void check_whole_powers(DType dtype, const std::string& target) {
  std::vector<T> bases;
  std::vector<T> exponents;
  std::vector<T> powers;
  for (std::int64_t base = 2; base < 300; ++base) {
    for (std::int64_t power = base, exponent = 1; power >> std::numeric_limits<T>::digits == 0;
         power *= base, ++exponent) {
      bases.push_back(static_cast<T>(base));
      exponents.push_back(static_cast<T>(exponent));
      powers.push_back(static_cast<T>(power));
    }
  }
  const auto tensor = [&](const std::vector<T>& values) { return Tensor::of(dtype, {std::ssize(values)}, values); };
  EXPECT_TRUE(run_compiled(Op::pow, dtype, {tensor(bases), tensor(exponents)}, target, 1).same_content(tensor(powers)));
}

TEST_P(Maths, WholePowersAreExact) {
  check_whole_powers<float>(DType::f32, GetParam());
  check_whole_powers<double>(DType::f64, GetParam());
}

}  // namespace
}  // namespace isomorph
