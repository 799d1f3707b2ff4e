#include <gtest/gtest.h>
#include <sys/mman.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <numeric>

#include "codegen/link.h"
#include "harness.h"
#include "runtime/parse_target.h"
#include "support/error.h"

namespace isomorph {
namespace {

using Id = Assembler::Id;

/// For each task, c[rows, vectors * lanes] = a[rows, depth] * b. Arguments: a, b, c, depth, and a's row offsets.
Kernel tile_kernel(int rows, int vectors, int lanes) {
  Assembler k;
  const Id a = k.pointer(0);
  const Id b = k.pointer(1);
  const Id c = k.pointer(2);
  const Id depth = k.scalar(3);
  const Id task = k.statement(Step::loop, {k.statement(Step::begin), k.statement(Step::end)});
  const auto offset = [&](Id variable, int stride, int constant) {
    return k.compute(Op::add, {k.compute(Op::multiply, {variable, k.index(stride)}), k.index(constant)});
  };
  const auto read = [&](Id sum) {
    return k.add({.step = Step::read, .dtype = DType::f32, .lanes = lanes, .operands = {sum}});
  };
  std::vector<Id> starts;
  std::vector<Id> sums;
  for (int row = 0; row < rows; ++row) {
    starts.push_back(k.load(DType::index, 1, {k.pointer(4), offset(task, rows, row)}));
    for (int vector = 0; vector < vectors; ++vector) {
      sums.push_back(k.add({.step = Step::declare, .dtype = DType::f32, .lanes = lanes}));
      k.statement(Step::write, {sums.back(), k.real(0, lanes)});
    }
  }
  const Id step = k.statement(Step::loop, {k.index(0), depth});
  std::vector<Id> weights(vectors);
  for (int vector = 0; vector < vectors; ++vector) {
    weights[vector] = k.load(DType::f32, lanes, {b, offset(step, vectors * lanes, vector * lanes)});
  }
  for (int row = 0; row < rows; ++row) {
    const Id pixel = k.splat(k.load(DType::f32, 1, {a, k.compute(Op::add, {starts[row], step})}), lanes);
    for (int vector = 0; vector < vectors; ++vector) {
      const Id sum = sums[(row * vectors) + vector];
      k.statement(Step::write, {sum, k.compute(Op::fma, {pixel, weights[vector], read(sum)})});
    }
  }
  k.statement(Step::close);
  for (int i = 0; i < rows * vectors; ++i) {
    k.statement(Step::store, {c, offset(task, rows * vectors * lanes, i * lanes), read(sums[i])});
  }
  k.statement(Step::close);
  return k.kernel;
}

/// The instructions of the block that multiplies.
std::vector<std::string> inner_loop(const Kernel& kernel, const std::string& target) {
  setenv("ISOMORPH_DUMP_ASM", testing::TempDir().c_str(), 1);
  object_of(kernel, parse_target(target).cpu, "isomorph_tile");
  unsetenv("ISOMORPH_DUMP_ASM");
  std::ifstream assembly(testing::TempDir() + "isomorph_tile.s");
  std::vector<std::string> block;
  bool multiplies = false;
  for (std::string line; std::getline(assembly, line) && !(multiplies && line.starts_with("\tj"));) {
    if (line.starts_with(".LBB")) block.clear();
    if (line.starts_with('\t')) block.push_back(line);
    multiplies = multiplies || line.starts_with("\tvfmadd");
  }
  return block;
}

TEST(Tiles, KeepTheirSumsInRegisters) {
  struct Tile {
    std::string target;
    int rows, vectors, lanes;
  };
  for (const auto& [target, rows, vectors, lanes] : {Tile{"x86-64-v4", 6, 4, 16}, Tile{"x86-64-v4", 8, 3, 16},
                                                     Tile{"x86-64-v3", 6, 2, 8}, Tile{"x86-64-v3", 4, 3, 8}}) {
    SCOPED_TRACE(testing::Message() << target << ' ' << rows << 'x' << vectors);
    const std::vector<std::string> loop = inner_loop(tile_kernel(rows, vectors, lanes), target);
    for (const std::string& line : loop) EXPECT_EQ(line.find("%rsp"), std::string::npos) << line;
    const int needed = (rows * vectors) + rows + vectors;
    EXPECT_GE(std::ssize(loop), needed);
    EXPECT_LE(std::ssize(loop), needed + 3);
  }
}

class Kernels : public testing::TestWithParam<std::string> {
 protected:
  static Library load(const Kernel& kernel) { return {{kernel}, parse_target(GetParam()).cpu}; }
};
INSTANTIATE_TEST_SUITE_P(, Kernels, testing::ValuesIn(runnable_targets()));

TEST_P(Kernels, MultiplyWithAnyLanesAndDepth) {
  constexpr int lanes = 5;
  const Library library = load(tile_kernel(2, 1, lanes));
  const std::array<float, 4> a{1, 2, 3, 4};
  const std::array<float, 10> b{1, 2, 3, 4, 5, 10, 20, 30, 40, 50};
  const std::array<std::int64_t, 2> starts{2, 0};
  std::vector<float> c(11, -1);
  const auto multiply = [&](int depth) {
    return library.run(
        0, {address_of(a.data()), address_of(b.data()), address_of(c.data()), depth, address_of(starts.data())});
  };
  EXPECT_EQ(multiply(2), 0);
  EXPECT_EQ(c, (std::vector<float>{43, 86, 129, 172, 215, 21, 42, 63, 84, 105, -1}));
  EXPECT_EQ(multiply(0), 0);
  EXPECT_EQ(c, (std::vector<float>{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, -1}));
}

TEST_P(Kernels, MaskedLanesTouchNoMemory) {
  constexpr std::size_t page = 4096;
  constexpr int lanes = 12;
  auto* memory =
      static_cast<std::byte*>(mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(memory + page, page, PROT_NONE), 0);
  float* edge = reinterpret_cast<float*>(memory + page) - 3;

  for (const bool gathers : {false, true}) {
    Assembler k;
    const Id iota = k.add({.step = Step::iota, .lanes = lanes});
    const Id mask = k.compute(Op::less, {iota, k.splat(k.scalar(2), lanes)});
    const Id offset = gathers ? iota : k.index(0);
    const Id loaded =
        k.add({.step = Step::load, .dtype = DType::f32, .lanes = lanes, .operands = {k.pointer(0), offset, mask}});
    k.statement(Step::store, {k.pointer(1), k.index(0), loaded});
    k.statement(Step::store, {k.pointer(0), offset, k.compute(Op::negate, {loaded}), mask});

    std::iota(edge, edge + 3, 1.0F);
    std::vector<float> seen(lanes, -1);
    load(k.kernel).run(0, {address_of(edge), address_of(seen.data()), 3});
    EXPECT_EQ(seen, (std::vector<float>{1, 2, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0}));
    EXPECT_EQ(std::vector(edge, edge + 3), (std::vector<float>{-1, -2, -3}));
  }
  munmap(memory, 2 * page);
}

TEST_P(Kernels, BranchAndShuffleOperandsOfAnyWidth) {
  Assembler k;
  const Id wide = k.add({.step = Step::iota, .lanes = 3});
  const Id narrow = k.scalar(1);
  const auto store = [&](std::vector<std::int32_t> pattern) {
    const int lanes = static_cast<int>(pattern.size());
    const Id mixed =
        k.add({.step = Step::shuffle, .lanes = lanes, .operands = {narrow, wide}, .pattern = std::move(pattern)});
    k.statement(Step::store, {k.pointer(0), k.index(0), mixed});
  };
  k.statement(Step::branch, {k.compute(Op::less, {narrow, k.index(10)})});
  store({3, 0, 2, 1});
  k.statement(Step::otherwise);
  store({0});
  k.statement(Step::close);

  const Library library = load(k.kernel);
  std::vector<std::int64_t> result(4);
  library.run(0, {address_of(result.data()), 7});
  EXPECT_EQ(result, (std::vector<std::int64_t>{2, 7, 1, 0}));
  library.run(0, {address_of(result.data()), 70});
  EXPECT_EQ(result, (std::vector<std::int64_t>{70, 7, 1, 0}));
}

TEST(Codegen, GivesTheSameBytesEachTime) {
  const auto build = [] {
    const std::array objects{object_of(tile_kernel(2, 2, 8), parse_target("host").cpu, "tile")};
    return link_objects(objects);
  };
  EXPECT_EQ(build(), build());
}

TEST(Codegen, ReportsAMalformedKernel) {
  Assembler k;
  k.statement(Step::branch, {k.compute(Op::less, {k.scalar(0), k.index(0)})});
  const Id inner = k.scalar(1);
  k.statement(Step::close);
  k.statement(Step::store, {k.pointer(2), k.index(0), inner});
  EXPECT_THROW(object_of(k.kernel, parse_target("host").cpu, "broken"), Error);
}

TEST(Codegen, ReportsTextThatIsNoLlvmIr) {
  EXPECT_THROW(isomorph_back_end.compile("define i32 @broken(", parse_target("host").cpu), Error);
}

TEST_P(Kernels, KeepEveryBitOfAConstant) {
  using Floats = std::numeric_limits<float>;
  const std::array wanted{0.1F, -0.0F, Floats::denorm_min(), Floats::max(), -Floats::infinity(), Floats::quiet_NaN()};
  for (const int lanes : {1, 4}) {
    Assembler k;
    for (int i = 0; i < std::ssize(wanted); ++i) {
      k.statement(Step::store, {k.pointer(0), k.index(i * lanes), k.real(wanted.at(i), lanes)});
    }
    std::vector<std::uint32_t> stored(wanted.size() * lanes);
    load(k.kernel).run(0, {address_of(stored.data())});
    for (std::size_t i = 0; i < stored.size(); ++i)
      EXPECT_EQ(stored[i], std::bit_cast<std::uint32_t>(wanted.at(i / lanes)));
  }
}

TEST(LoopIr, EncodingTellsKernelsApart) {
  const Kernel original = tile_kernel(2, 2, 8);
  EXPECT_EQ(encode(original), encode(tile_kernel(2, 2, 8)));
  Kernel changed = original;
  ++changed.code.front().immediate;
  EXPECT_NE(encode(original), encode(changed));
  EXPECT_NE(encode({{{.step = Step::shuffle, .operands = {1, 2}, .pattern = {3}}}}),
            encode({{{.step = Step::shuffle, .operands = {1}, .pattern = {2, 3}}}}));
}

TEST(LoopIr, PrintsNestedSteps) {
  Assembler k;
  k.statement(Step::loop, {k.index(0), k.scalar(1)});
  k.real(0.5, 4);
  k.statement(Step::close);
  EXPECT_EQ(to_string(k.kernel), R"(%0: index = constant 0
%1: index = scalar 1
%2: index = loop %0 %1
  %3: f32 = constant 0.5
  %4: f32x4 = splat %3
close
)");
}

}  // namespace
}  // namespace isomorph
