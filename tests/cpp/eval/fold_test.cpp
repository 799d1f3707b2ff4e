#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>

#include "eval/fold.h"
#include "eval/interpreter.h"
#include "eval/strided_copy.h"
#include "expr/analysis.h"
#include "ops/primitives/check.h"
#include "ops/primitives/contraction.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/reduce.h"

namespace isomorph {
namespace {

using Integers = std::vector<std::int64_t>;

class Fold : public testing::Test {
 protected:
  static Value integers(DType dtype, const Integers& values) {
    return Value(integer_tensor(dtype, {std::ssize(values)}, values));
  }
  static Value counting(const Shape& shape) { return reshape(iota(DType::f32, product(shape)), shape); }
  static Integers elements(const Value& x) {
    Integers values;
    EXPECT_NE(x.constant(), nullptr);
    for (std::int64_t i = 0; x.constant() != nullptr && i < x.constant()->count(); ++i) {
      values.push_back(x.constant()->integer_at(i));
    }
    return values;
  }
  static std::string expressions(const Value& x) {
    const auto values = known_integers(x);
    return values ? to_string(*values) : "unknown";
  }

  Builder builder_{fold_call};
  Expr n_ = symbol("n");
};

TEST_F(Fold, IntegersWrapAndDivideTowardZero) {
  const Value x = integers(DType::i8, {-128, -7, 7, 127});
  EXPECT_EQ(elements(x + 1.0), (Integers{-127, -6, 8, -128}));
  EXPECT_EQ(elements(x / 2.0), (Integers{-64, -3, 3, 63}));
  EXPECT_EQ(elements(x / -1.0), (Integers{-128, 7, -7, -127}));
  EXPECT_EQ(elements(apply(Op::shift_right, {x, scalar(DType::i8, 9)})), (Integers{-1, -1, 0, 0}));
  EXPECT_EQ(elements(cast(DType::i4, x)), (Integers{0, -7, 7, -1}));
  EXPECT_EQ(elements(integers(DType::i64, {INT64_MIN}) / -1.0), Integers{INT64_MIN});
}

TEST_F(Fold, CastsSaturateAndKnowNan) {
  const Value x(Tensor::of<float>(DType::f32, {5}, {NAN, -1e30F, -1.9F, 0, 300}));
  EXPECT_EQ(elements(cast(DType::i8, x)), (Integers{0, -128, -1, 0, 127}));
  EXPECT_EQ(elements(cast(DType::u8, x)), (Integers{0, 0, 0, 0, 255}));
  EXPECT_EQ(elements(cast(DType::boolean, x)), (Integers{1, 1, 1, 0, 1}));
  EXPECT_TRUE(std::isnan(reduce(Combiner::max, x, {0}).constant()->real_at(0)));
}

TEST_F(Fold, NarrowFloatsRoundAfterEachOperation) {
  EXPECT_EQ(elements(scalar(DType::f16, 2048) + 1.0 + 1.0), Integers{2048});
  EXPECT_EQ(elements(scalar(DType::bf16, 256) + 3.0), Integers{260});
}

TEST_F(Fold, ProductsSpanSeveralBlocks) {
  const Value product = matmul(counting({37, 5}), counting({5, 29}));
  Integers expected;
  for (std::int64_t row = 0; row < 37; ++row) {
    for (std::int64_t column = 0; column < 29; ++column) {
      std::int64_t& sum = expected.emplace_back();
      for (std::int64_t k = 0; k < 5; ++k) sum += (row * 5 + k) * (k * 29 + column);
    }
  }
  EXPECT_EQ(elements(product), expected);
}

TEST_F(Fold, ReshapeSharesMemory) {
  const Value x = counting({6, 4});
  EXPECT_EQ(reshape(x, {3, 8}).constant()->bytes().data(), x.constant()->bytes().data());
}

TEST_F(Fold, LeavesFaultsAndLargeResultsToRunTime) {
  EXPECT_EQ(elements(take(counting({3}), integers(DType::i64, {-1, 0}), 0)), (Integers{2, 0}));
  EXPECT_EQ(emit(Take{0}, {counting({3}), integers(DType::i64, {3})}).constant(), nullptr);
  EXPECT_EQ((integers(DType::i32, {1}) / 0.0).constant(), nullptr);
  EXPECT_EQ(full(DType::f32, {1024, 1024}, 1).constant(), nullptr);
}

TEST_F(Fold, ShapeArithmeticBecomesExpressions) {
  const Value shape = dims({n_, 3, 8});
  EXPECT_EQ(elements(take(shape, integers(DType::i64, {-1, 1}), 0)), (Integers{8, 3}));
  EXPECT_TRUE(known_integers(reduce(Combiner::product, shape, {0}))->front().same_as(n_ * 24));
  EXPECT_EQ(expressions(select(equal(shape, -1.0), scalar(DType::i64, 1), shape)), "[n, 3, 8]");
}

TEST_F(Fold, NarrowingIsAssumedOrLeftAlone) {
  const auto halved = [&] { return cast(DType::i64, floor(cast(DType::f32, dims({n_})) * 0.5)); };
  EXPECT_EQ(expressions(halved()), "unknown");
  const AssumptionScope allowed(true);
  EXPECT_TRUE(known_integers(halved())->front().same_as(n_ / 2));
  EXPECT_EQ(expressions(cast(DType::i32, dims({n_}))), "[n]");
  EXPECT_EQ(expressions(cast(DType::i64, cast(DType::f32, dims({n_})) * 0.1)), "unknown");
}

TEST_F(Fold, ExpressionsAgreeWithNumbers) {
  const AssumptionScope allowed(true);
  const auto real = [](const Value& x) { return cast(DType::f32, x); };
  const std::vector<std::function<Value(const Value&)>> steps{
      [](const Value& x) { return x - 9.0; },
      [](const Value& x) { return x * -3.0; },
      [](const Value& x) { return x / 4.0; },
      [](const Value& x) { return x / -3.0; },
      [](const Value& x) { return apply(Op::remainder, {x, scalar(DType::i64, 5)}); },
      [](const Value& x) { return select(less(x, 2.0), abs(x), x * x); },
      [&](const Value& x) { return cast(DType::i64, real(x) * 1.25); },
      [&](const Value& x) { return cast(DType::i64, apply(Op::ceil, {real(x) / 3.0})); },
  };
  std::mt19937 random(1);
  for (int trial = 0; trial < 100; ++trial) {
    const std::int64_t size = random() % 20;
    Value symbolic = dims({n_});
    Value numeric = dims({size});
    for (int depth = 0; depth < 3; ++depth) {
      const auto& step = steps[random() % steps.size()];
      symbolic = step(symbolic);
      numeric = step(numeric);
    }
    EXPECT_EQ(substitute(known_integers(symbolic).value()[0], {{n_, size}}).as_integer(), elements(numeric)[0]);
  }
}

TEST(StridedCopy, FollowsAnyStrides) {
  Integers numbers(100'000);
  std::iota(numbers.begin(), numbers.end(), 0);
  const Tensor source = integer_tensor(DType::i32, {std::ssize(numbers)}, numbers);
  const Integers choices{0, 1, -1, 3, 40, -120};
  std::mt19937 random(2);
  for (int trial = 0; trial < 50; ++trial) {
    Extents shape;
    Extents strides;
    for (const int longest : {3, 40, 3, 40}) {
      shape.push_back(1 + random() % longest);
      strides.push_back(choices[random() % choices.size()]);
    }
    const Tensor copy = strided_copy(source, 50'000, shape, strides);
    for (std::int64_t position = 0; position < copy.count(); ++position) {
      std::int64_t expected = 50'000;
      for (std::int64_t axis = 3, rest = position; axis >= 0; rest /= shape[axis--]) {
        expected += rest % shape[axis] * strides[axis];
      }
      ASSERT_EQ(copy.integer_at(position), expected);
    }
  }
}

}  // namespace
}  // namespace isomorph
