#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <random>

#include "eval/operators.h"
#include "harness.h"
#include "runtime/parse_target.h"
#include "support/narrow_float.h"

// Whatever is exact must give the interpreter's bits.

namespace isomorph {
namespace {

std::vector<DType> numeric_types() {
  std::vector<DType> types;
  for (int number = 0; number <= static_cast<int>(DType::f64); ++number) types.push_back(static_cast<DType>(number));
  return types;
}

Tensor from_bits(DType dtype, const std::vector<std::uint64_t>& patterns) {
  Tensor tensor = Tensor::allocate(dtype, {std::ssize(patterns)});
  std::byte* next = tensor.mutable_data();
  for (std::uint64_t bits : patterns) {
    bits &= ~std::uint64_t{0} >> (64 - bits_of(dtype));
    std::memcpy(next, &bits, size_of(dtype));
    next += size_of(dtype);
  }
  return tensor;
}

std::uint64_t bits_for(DType dtype, double value) {
  if (dtype == DType::f64) return std::bit_cast<std::uint64_t>(value);
  return dtype == DType::f32 ? std::bit_cast<std::uint32_t>(static_cast<float>(value)) : encode_narrow(dtype, value);
}

/// Zeros, ones, the limits of every type, and ties.
std::vector<std::uint64_t> edges_of(DType dtype) {
  std::vector<std::uint64_t> edges;
  if (!is_float(dtype)) {
    const std::uint64_t top = std::uint64_t{1} << (bits_of(dtype) - 1);
    for (const std::uint64_t size : {0UL, 1UL, 2UL, 7UL, top - 1, top, static_cast<std::uint64_t>(bits_of(dtype))}) {
      edges.insert(edges.end(), {size, -size});
    }
    return edges;
  }
  for (const double size : {0.0,
                            0.3,
                            0.5,
                            1.0,
                            1.5,
                            2.5,
                            127.5,
                            256.0,
                            464.0,
                            65520.0,
                            0x1p23 - 0.5,
                            0x1p31,
                            0x1p32,
                            0x1p52 - 0.5,
                            0x1p63,
                            0x1p64,
                            1e-40,
                            0x1.8p-127,
                            1 + 0x1p-11 + 0x1p-40,
                            1e300,
                            HUGE_VAL,
                            std::nan("")}) {
    edges.insert(edges.end(), {bits_for(dtype, size), bits_for(dtype, -size)});
  }
  return edges;
}

/// Every pair of edges, then random values, many of them short enough to be ties of a narrower type.
std::vector<Tensor> samples(DType dtype, int operands, int count) {
  std::mt19937_64 random(operands);
  const std::vector<std::uint64_t> edges = edges_of(dtype);
  std::vector<Tensor> tensors;
  for (int operand = 0; operand < operands; ++operand) {
    std::vector<std::uint64_t> patterns;
    for (std::size_t i = 0; i < edges.size() * edges.size(); ++i) {
      patterns.push_back(edges[operand == 0 ? i % edges.size() : i / edges.size()]);
    }
    while (std::ssize(patterns) < count) {
      const auto short_number = static_cast<double>(static_cast<std::int64_t>(random()) >> (51 + (random() % 12)));
      const double scaled = std::ldexp(short_number, static_cast<int>(random() % 50) - 35);
      patterns.push_back(is_float(dtype) && random() % 2 == 0 ? bits_for(dtype, scaled) : random());
    }
    tensors.push_back(from_bits(dtype, patterns));
  }
  return tensors;
}

Tensor interpreted(Op op, DType result, const std::vector<Tensor>& operands) {
  const OpDef def{
      .infer = [&](const Attrs&, std::span<const Type>) { return Type(TensorType{result, {operands[0].count()}}); },
      .element =
          [&](const Attrs&, const Index& at, Views views) {
            std::vector<Expr> values;
            for (const View& view : views) values.push_back(view(at));
            return op == Op::cast ? cast(result, values[0]) : apply(op, values);
          }};
  return run_primitive(def, {}, std::vector<Object>(operands.begin(), operands.end())).tensor();
}

class Operations : public testing::TestWithParam<std::string> {
 protected:
  /// Scalars, odd widths and whole registers take turns.
  void expect_agreement(Op op, DType result, DType operand, int operands) {
    constexpr std::array widths{16, 1, 5, 8, 20};
    const int lanes = widths.at(turn_++ % widths.size());
    const std::vector<Tensor> inputs = samples(operand, operands, 4000);
    const Tensor actual = run_compiled(op, result, inputs, GetParam(), lanes);
    const Tensor expected = interpreted(op, result, inputs);
    const auto size = static_cast<std::size_t>(size_of(result));
    for (std::int64_t i = 0; i < actual.count(); ++i) {
      if (std::memcmp(&actual.bytes()[i * size], &expected.bytes()[i * size], size) == 0) continue;
      if (std::isnan(actual.real_at(i)) && std::isnan(expected.real_at(i))) continue;
      // A type without NaN shows only NaN's sign, which is not defined.
      if (bits_of(result) < 8 && is_float(result) && actual.real_at(i) == 0 && expected.real_at(i) == 0) continue;
      FAIL() << name_of(op) << " from " << name_of(operand) << " to " << name_of(result) << " in " << lanes
             << " lanes of " << inputs.front().real_at(i) << ", " << inputs.back().real_at(i) << " gave "
             << actual.real_at(i) << ", not " << expected.real_at(i);
    }
  }

 private:
  std::size_t turn_ = 0;
};
INSTANTIATE_TEST_SUITE_P(, Operations, testing::ValuesIn(runnable_targets()));

TEST_P(Operations, CastsAgreeWithTheInterpreter) {
  for (const DType dtype : numeric_types()) {
    for (const DType other : {DType::boolean, DType::i8, DType::i32, DType::u64, DType::f16, DType::f32, DType::f64}) {
      expect_agreement(Op::cast, dtype, other, 1);
      expect_agreement(Op::cast, other, dtype, 1);
    }
  }
}

TEST_P(Operations, ArithmeticAgreesWithTheInterpreter) {
  for (const DType dtype : {DType::i4, DType::u2, DType::i8, DType::u16, DType::i32, DType::u32, DType::i64, DType::u64,
                            DType::f8e4m3fn, DType::f16, DType::bf16, DType::f32, DType::f64}) {
    for (const Op op : {Op::add, Op::subtract, Op::multiply, Op::divide, Op::remainder, Op::min, Op::max}) {
      expect_agreement(op, dtype, dtype, 2);
    }
    for (const Op op : {Op::equal, Op::less, Op::less_equal}) expect_agreement(op, DType::boolean, dtype, 2);
    for (const Op op : {Op::negate, Op::abs}) expect_agreement(op, dtype, dtype, 1);
    if (is_float(dtype)) {
      for (const Op op : {Op::floor, Op::ceil, Op::round, Op::trunc, Op::sqrt}) expect_agreement(op, dtype, dtype, 1);
    } else {
      for (const Op op : {Op::bit_and, Op::bit_or, Op::bit_xor, Op::shift_left, Op::shift_right})
        expect_agreement(op, dtype, dtype, 2);
      expect_agreement(Op::bit_not, dtype, dtype, 1);
    }
  }
}

TEST_P(Operations, IndexDivisionRoundsDown) {
  for (const std::int64_t divisor : {-7, -1, 0, 1, 4, 7}) {
    Assembler k;
    const Assembler::Id dividends =
        k.compute(Op::subtract, {k.add({.step = Step::iota, .lanes = 20}), k.splat(k.index(10), 20)});
    for (const int known : {0, 1}) {
      const Assembler::Id by = k.splat(known == 1 ? k.index(divisor) : k.scalar(1), 20);
      k.statement(Step::store, {k.pointer(0), k.index(known == 1 ? 20 : 0), k.compute(Op::divide, {dividends, by})});
    }
    std::vector<std::int64_t> quotients(40);
    Library({k.kernel}, parse_target(GetParam()).cpu).run(0, {address_of(quotients.data()), divisor});
    for (int i = 0; i < 40; ++i) {
      EXPECT_EQ(quotients[i], divisor == 0 ? 0 : std::floor(((i % 20) - 10.0) / static_cast<double>(divisor)));
    }
  }
}

}  // namespace
}  // namespace isomorph
