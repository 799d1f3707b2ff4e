#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "bytecode/scalar_compiler.h"
#include "expr/analysis.h"

namespace isomorph {
namespace {

std::int64_t computed(const Expr& expr, const std::vector<Expr>& symbols, const std::vector<std::int64_t>& sizes) {
  SymbolSlots slots;
  for (const Expr& symbol : symbols) slots.emplace(symbol.node(), slots.size());
  ScalarCompiler compiler(slots);
  const vm::Scalar result = compiler.value(expr);
  std::vector<std::int64_t> values;
  evaluate(compiler.program(), sizes.data(), values);
  return values[result];
}

Expr random_index(std::mt19937& random, const std::vector<Expr>& symbols, int depth) {
  if (depth == 0)
    return random() % 3 == 0 ? Expr(static_cast<int>(random() % 15) - 7) : symbols[random() % symbols.size()];
  const Expr a = cast(DType::index, random_index(random, symbols, depth - 1));
  const Expr b = cast(DType::index, random_index(random, symbols, depth - 1));
  const std::array choices{a + b, a - b,     a * b,     a / b,
                           a % b, min(a, b), max(a, b), select(a < b || !(a <= 3 && b != 0), a, b)};
  return choices[random() % choices.size()];
}

TEST(ScalarProgram, AgreesWithTheSimplifier) {
  std::mt19937 random(1);
  const std::vector symbols{symbol("a", {}), symbol("b", {})};
  for (int trial = 0; trial < 1000; ++trial) {
    const Expr expr = random_index(random, symbols, 3);
    const std::vector<std::int64_t> sizes{static_cast<int>(random() % 41) - 20, static_cast<int>(random() % 41) - 20};
    const Expr expected = substitute(expr, {{symbols[0], sizes[0]}, {symbols[1], sizes[1]}});
    ASSERT_EQ(computed(expr, symbols, sizes), expected.as_integer())
        << to_string(expr) << " at " << sizes[0] << ", " << sizes[1];
  }
}

TEST(ScalarProgram, RoundsEachFloatStepToItsType) {
  const Expr n = symbol("n");
  const auto scaled = [&](DType dtype, Op rounding) {
    return cast(DType::index, apply(rounding, {cast(dtype, n) * 0.7}));
  };
  for (std::int64_t size = 0; size < 200; ++size) {
    EXPECT_EQ(computed(scaled(DType::f32, Op::floor), {n}, {size}), std::floor(static_cast<float>(size) * 0.7F));
    EXPECT_EQ(computed(scaled(DType::f64, Op::ceil), {n}, {size}), std::ceil(static_cast<double>(size) * 0.7));
  }
}

TEST(ScalarProgram, IntegersWrapAndDivideTowardZero) {
  const Expr n = symbol("n", {});
  EXPECT_EQ(computed(cast(DType::i8, n), {n}, {200}), -56);
  EXPECT_EQ(computed(cast(DType::i64, n) / 2, {n}, {-7}), -3);
  EXPECT_EQ(computed(n / 2, {n}, {-7}), -4);
}

TEST(ScalarProgram, ASizeThatOverflowsStaysTooLarge) {
  const Expr n = symbol("n");
  EXPECT_EQ(computed(n * n * 4, {n}, {std::int64_t{1} << 32}), Interval::infinity);
}

}  // namespace
}  // namespace isomorph
