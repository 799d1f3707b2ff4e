#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "expr/analysis.h"
#include "support/error.h"

namespace isomorph {
namespace {

#define EXPECT_SAME(a, b) EXPECT_TRUE((a).same_as(b)) << to_string(a) << " is not " << to_string(b)

TEST(Index, SumsAndProductsAreCanonical) {
  const Expr n = symbol("n");
  const Expr m = symbol("m");
  EXPECT_SAME((n + m) * (n - m), n * n - m * m);
  EXPECT_EQ(to_string((m + 1) * 2 - n), "-n + 2 * m + 2");
}

TEST(Index, StridedWindowsStayOneDivisionDeep) {
  const Expr h = symbol("h");
  const auto halve = [](const Expr& size) { return (size + 2 - 3) / 2 + 1; };
  EXPECT_SAME(halve(halve(halve(h))), (h + 7) / 8);
  EXPECT_TRUE(provably(halve(h) * 2 != 1));
}

TEST(Index, SplittingAndJoiningCancel) {
  const Expr h = symbol("h");
  const Expr w = symbol("w");
  const Expr y = counter("y", h);
  const Expr x = counter("x", w);
  const Expr flat = counter("flat", h * w);
  EXPECT_SAME((y * w + x) / w, y);
  EXPECT_SAME((y * w + x) % w, x);
  EXPECT_SAME(flat / w * w + flat % w, flat);
  EXPECT_SAME((h - 2) * (w - 2) * 6 / (w - 2), h * 6 - 12);
}

TEST(Index, LanesOfAnAlignedVectorAgree) {
  const Expr vector = counter("vector", symbol("n"));
  const Expr lane = counter("lane", 16);
  EXPECT_SAME((vector * 16 + lane) / 32, vector / 2);
  EXPECT_SAME(vector * 16 + lane < 64, vector < 4);
  EXPECT_TRUE(mentions(vector * 16 + lane < 60, lane));
}

TEST(Index, DeepExpressionsAreAbbreviated) {
  Expr size = symbol("n");
  for (int i = 0; i < 40; ++i) size = select(symbol("m") < size, size, size / 2);
  EXPECT_LT(to_string(size).size(), 10'000);
}

TEST(Index, OverflowIsAnError) { EXPECT_THROW(Expr(std::int64_t{1} << 62) * 4, Error); }

/// An expression beside the value that plain arithmetic gives it.
struct Sample {
  Expr expr;
  std::int64_t value;
};

Sample random_sample(std::mt19937& random, const std::vector<Sample>& leaves, int depth) {
  if (depth == 0) {
    const std::int64_t small = static_cast<std::int64_t>(random() % 21) - 4;
    return random() % 3 == 0 ? Sample{small, small} : leaves[random() % leaves.size()];
  }
  const auto [a, x] = random_sample(random, leaves, depth - 1);
  const auto [b, y] = random_sample(random, leaves, static_cast<int>(random() % depth));
  const auto quotient =
      y == 0 ? 0 : static_cast<std::int64_t>(std::floor(static_cast<double>(x) / static_cast<double>(y)));
  switch (random() % 9) {
    case 0: return {a - b, x - y};
    case 1: return {a * b, x * y};
    case 2: return y == 0 ? Sample{a, x} : Sample{a / b, quotient};
    case 3: return y == 0 ? Sample{a, x} : Sample{a % b, x - (quotient * y)};
    case 4: return {min(a, b), std::min(x, y)};
    case 5: return {max(a, b), std::max(x, y)};
    case 6: return {select(a < b, a, 7), x < y ? x : 7};
    case 7: return {select(a == b, 3, b), x == y ? 3 : y};
    default: return {a + b, x + y};
  }
}

TEST(Index, SimplifyingKeepsValuesAndBounds) {
  std::mt19937 random(1);
  for (int round = 0; round < 20000; ++round) {
    const auto below = [&](std::int64_t limit) { return static_cast<std::int64_t>(random() % limit); };
    const Sample n{symbol("n"), below(12) + 1};
    const std::vector<Sample> leaves{
        n, {symbol("s", {}), below(20) - 10}, {counter("i", n.expr), below(n.value)}, {counter("lane", 4), below(4)}};
    Substitution values;
    for (const Sample& leaf : leaves) values.emplace_back(leaf.expr, leaf.value);
    const auto [expr, value] = random_sample(random, leaves, 4);
    ASSERT_EQ(substitute(expr, values).as_integer(), value) << to_string(expr);
    ASSERT_TRUE(expr.bounds().low <= value && value <= expr.bounds().high) << to_string(expr);
  }
}

}  // namespace
}  // namespace isomorph
