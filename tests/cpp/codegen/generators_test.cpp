#include <gtest/gtest.h>

#include <cmath>

#include "harness.h"
#include "kernels/maths/functions.h"
#include "kernels/tuned/problem.h"
#include "runtime/parse_target.h"

namespace isomorph {
namespace {

/// Tensors by number, and a way to run a kernel on them.
struct Memory final : Constants {
  Buffer add(const Tensor& tensor) override {
    tensors.push_back(tensor);
    return {std::ssize(tensors) - 1, tensor.dtype()};
  }
  const Tensor* find(std::int64_t buffer) const override { return &tensors.at(buffer); }
  std::span<const float> floats(const Buffer& buffer) const { return find(buffer.id)->elements<float>(); }

  void run(KernelBuilder& kernel, const std::string& target = "host") const {
    const Launch launch = kernel.finish();
    std::vector<std::int64_t> arguments;
    for (const auto& argument : launch.arguments)
      arguments.push_back(address_of(find(argument.buffer)->bytes().data()));
    EXPECT_EQ(Library({launch.kernel}, parse_target(target).cpu).run(0, arguments), 0);
  }

  std::vector<Tensor> tensors;
};

Tensor tabulate(std::int64_t count, const std::function<double(std::int64_t)>& element) {
  Tensor tensor = Tensor::zeros(DType::f32, {count});
  for (std::int64_t i = 0; float& value : tensor.mutable_elements<float>()) value = static_cast<float>(element(i++));
  return tensor;
}

// Small whole numbers, so that every way to sum their products is exact.
double input_at(std::int64_t i) { return static_cast<double>((i * 7 % 11) - 5); }
double weight_at(std::int64_t word, std::int64_t column) {
  return static_cast<double>((((word * 5) + (column * 3)) % 13) - 6);
}

/// Winograd's inner product of two terms, and a plain third.
constexpr MultiplyStep three_terms{
    .formula =
        [](KernelBuilder&, const MultiplyStep::Words& x, const MultiplyStep::Words& w, const Expr& sums) {
          return fma(x[0] + w[1], x[1] + w[0], fma(x[2], w[2], sums)) - x[0] * x[1] - w[0] * w[1];
        },
    .words = 3,
    .cost = 2};

/// `multiply(kernel, left, panel, result)` is given rows of `length` inputs, and a panel packed for `tile`.
void expect_product(const Tile& tile, std::int64_t length, const auto& multiply) {
  Memory memory;
  const Tensor packed = pack_panels(
      DType::f32, tile, {0}, length, tile.columns,
      [](std::int64_t, std::int64_t word, std::int64_t column) { return static_cast<float>(weight_at(word, column)); });
  const Buffer left = memory.add(tabulate(tile.rows * length, input_at));
  const Buffer panel = memory.add(packed);
  const Buffer result = memory.add(Tensor::zeros(DType::f32, {tile.rows, tile.columns}));
  KernelBuilder kernel({}, memory);
  multiply(kernel, left, panel, result);
  memory.run(kernel);
  for (int i = 0; i < tile.rows * tile.columns; ++i) {
    double sum = 0;
    for (int k = 0; k < length; ++k) sum += input_at((i / tile.columns * length) + k) * weight_at(k, i % tile.columns);
    ASSERT_EQ(memory.floats(result)[i], sum) << "at " << i << " of " << tile.name() << " over " << length;
  }
}

TEST(Microkernel, AStepOfSeveralTermsServesATileOfAnyLength) {
  for (const Tile& tile : {Tile{3, 2, 1, 16}, Tile{2, 2, 2, 8}}) {
    for (const std::int64_t length : {2, 12, 14, 16}) {
      expect_product(tile, length,
                     [&](KernelBuilder& kernel, const Buffer& left, const Buffer& panel, const Buffer& to) {
                       TileOperands operands{.left = left, .loops = {{length, 1}}, .panel = panel, .step = three_terms};
                       for (int row = 0; row < tile.rows; ++row) operands.rows.emplace_back(row * length);
                       store_sums(kernel, multiply_tile(kernel, tile, operands), to, tile.columns);
                     });
    }
  }
}

TEST(Microkernel, AStepOfSeveralTermsServesFormulasOfALengthThatTheRunDecides) {
  for (const std::int64_t length : {1, 9, 11}) {
    expect_product(
        {2, 1, 1, 8}, length, [&](KernelBuilder& kernel, const Buffer& left, const Buffer& panel, const Buffer& to) {
          const Expr fed = kernel.let(cast(DType::index, table_of(kernel, {static_cast<float>(length)})[0]), 100);
          const Microkernel sums(kernel, three_terms, 2, 1, 8);
          sums.loop(
              fed, [&](int row, const Expr& word) { return left[row * length + word]; },
              [&](int, const Expr& word) { return panel[word * 8 + kernel.lane(8)]; });
          for (int row = 0; row < 2; ++row) kernel.store(to, row * 8 + kernel.lane(8), kernel.read(sums.sum(row)));
        });
  }
}

TEST(Microkernel, ATileIsChosenByTheCostAndTheRegistersOfItsStep) {
  const Machine machine{.lanes = 16, .registers = 32};
  const TileRequest request{.rows = 960, .columns = 960, .length = 960};
  const Tile tile = choose_tile(machine, three_terms, request);
  EXPECT_LT(tile.cost, 0.8 * choose_tile(machine, {}, request).cost);
  EXPECT_LT((tile.rows + three_terms.words) * tile.vectors, machine.registers);
}

TEST(Generators, OnlyEmittingPacksWeights) {
  Memory memory;
  const Slide y{Axis(30), Axis(32), Axis(3)};
  const Slide x{Axis(30), Axis(32), Axis(3)};
  Problem problem{.y = y, .x = x, .channel = Axis(64), .column = Axis(64)};
  const Buffer image = memory.add(Tensor::zeros(DType::f32, {32, 32, 64}));
  const Buffer weights = memory.add(tabulate(64 * 64 * 9, [](std::int64_t i) { return std::sin(i * i); }));
  problem.input = image[(y.source.at * 32 + x.source.at) * 64 + problem.channel.at];
  problem.weight = weights[(problem.column.at * 64 + problem.channel.at) * 9 + y.tap.at * 3 + x.tap.at];
  problem.target = memory.add(Tensor::zeros(DType::f32, {30, 30, 64}));
  problem.offset = (y.result.at * 30 + x.result.at) * 64 + problem.column.at;
  problem.value = problem.sum;

  const Machine machine;
  const Proposal direct = plan_product(problem, machine, memory).value();
  const Proposal transformed = plan_winograd(problem, machine, memory).value();
  EXPECT_LT(transformed.cycles, direct.cycles);
  for (const Proposal& proposal : {direct, transformed}) {
    const std::size_t before = memory.tensors.size();
    const KernelPlan plan = proposal.settle().value();
    EXPECT_EQ(memory.tensors.size(), before) << plan.method;
    KernelBuilder kernel(machine, memory);
    plan.emit(kernel);
    EXPECT_GT(memory.tensors.size(), before) << plan.method;
  }
  problem.is_exact = true;
  EXPECT_FALSE(plan_winograd(problem, machine, memory));
}

TEST(Generators, TheShortSigmoidKeepsTheBoundsOfTheOther) {
  constexpr std::int64_t count = 1 << 16;
  for (const std::string& target : runnable_targets()) {
    Memory memory;
    const Buffer x =
        memory.add(tabulate(count, [](std::int64_t i) { return std::pow((i - (count / 2.0)) / 6000, 3); }));
    const Buffer y = memory.add(Tensor::zeros(DType::f32, {count}));
    KernelBuilder kernel({}, memory);
    kernel.for_vectors(count, 8, [&](const Expr& i) { kernel.store(y, i, maths::sigmoid_without_scale(x[i])); });
    memory.run(kernel, target);
    for (std::int64_t i = 0; i < count; ++i) {
      const double given = memory.floats(x)[i];
      const double exact = 1 / (1 + std::exp(-given));
      const double ulps = 2.6 - (1.5 * std::min(given, 0.0));
      const double bound = given < -87 ? 0x1p-126 : std::ldexp(ulps, std::ilogb(exact) - 23);
      ASSERT_NEAR(memory.floats(y)[i], exact, bound) << target << " at " << given;
    }
    EXPECT_EQ(memory.floats(y).front(), 0);
    EXPECT_EQ(memory.floats(y)[count / 2], 0.5);
    EXPECT_EQ(memory.floats(y).back(), 1);
  }
}

}  // namespace
}  // namespace isomorph
