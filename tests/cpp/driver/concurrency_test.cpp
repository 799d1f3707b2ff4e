// Several threads use the compiler and one model at once. `./dev test --sanitize` runs this under ThreadSanitizer.

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <latch>
#include <protozero/pbf_writer.hpp>
#include <thread>

#include "driver/model.h"
#include "runtime/state.h"

namespace isomorph {
namespace {

constexpr int callers = 4;
/// Enough for a launch to be shared out, and for a result to come from the pool of blocks.
constexpr std::int64_t many = 200'000;

/// The ONNX model `sum = a + b`, for floats of any rank.
ModelSource addition() {
  std::string bytes;
  {
    protozero::pbf_writer model(bytes);
    protozero::pbf_writer(model, 8).add_int64(2, 21);
    protozero::pbf_writer graph(model, 7);
    for (const auto& [field, name] : {std::pair{11, "a"}, {11, "b"}, {12, "sum"}}) {
      protozero::pbf_writer value(graph, field);
      value.add_string(1, name);
      protozero::pbf_writer type(value, 2);
      protozero::pbf_writer(type, 1).add_int32(1, 1);
    }
    protozero::pbf_writer node(graph, 1);
    for (const auto& [field, text] : {std::pair{1, "a"}, {1, "b"}, {2, "sum"}, {4, "Add"}})
      node.add_string(field, text);
  }
  return ModelSource::in_memory(bytes);
}

Model vector_addition(bool cache = false) {
  return Model::compile(addition(),
                        {.shapes = {{"a", {"n"}}, {"b", {"m"}}}, .threads = 3, .cache = cache, .cache_weights = cache});
}

Tensor filled(Extents shape, int value) {
  Tensor tensor = Tensor::allocate(DType::f32, std::move(shape));
  std::ranges::fill(tensor.mutable_elements<float>(), value);
  return tensor;
}

void expect_sum(const Model& model, const Extents& a, const Extents& b, int value) {
  const std::array<Feed, 2> feeds{{{"a", filled(a, value)}, {"b", filled(b, 1)}}};
  EXPECT_TRUE(model.run(feeds).at(0).tensor().same_content(filled(a, value + 1)));
}

void all_at_once(const std::function<void(int caller)>& call) {
  std::latch start(callers);
  std::vector<std::jthread> threads;
  for (int caller = 0; caller < callers; ++caller) {
    threads.emplace_back([&, caller] {
      start.arrive_and_wait();
      call(caller);
    });
  }
}

/// A `b` of one element breaks the assumption of equal sizes, so the general variant is made while others run.
void expect_sums_at_once(const Model& model) {
  all_at_once([&](int caller) {
    for (int call = 0; call < 12; ++call) {
      const std::int64_t size = call % 4 == 0 ? many + caller : call + 2;
      expect_sum(model, {size}, {call % 3 == 2 ? 1 : size}, caller);
      if (call % callers == caller) model.trim();
    }
  });
}

TEST(Concurrency, CallersShareACompiledModel) {
  const Model model = vector_addition();
  expect_sums_at_once(model);
  EXPECT_EQ(model.compiles(), 2);
}

TEST(Concurrency, CallersShareALoadedModel) {
  const std::string file = vector_addition().to_bytes();
  expect_sums_at_once(Model::load(std::as_bytes(std::span(file)), 3));
}

TEST(Concurrency, EachRankIsCompiledOnce) {
  const Model model = Model::compile(addition(), {.cache = false});
  all_at_once([&](int caller) {
    for (int call = 0; call < 4; ++call) {
      const Extents shape(1 + (caller + call) % 2, 5);
      expect_sum(model, shape, shape, caller);
    }
  });
  EXPECT_EQ(model.compiles(), 2);
}

TEST(Concurrency, CompilesShareTheCache) {
  std::string folder = testing::TempDir() + "isomorph-XXXXXX";
  setenv("ISOMORPH_CACHE_DIR", mkdtemp(folder.data()), 1);
  all_at_once([](int caller) { expect_sum(vector_addition(true), {7}, {7}, caller); });
  EXPECT_EQ(vector_addition(true).compiles(), 0);
  std::filesystem::remove_all(folder);
}

TEST(Concurrency, CallsOnOneStateTakeTurns) {
  State state(vector_addition().engine(), {{"a", "sum"}});
  const Feed ones{"b", filled({9}, 1)};
  state.begin_step(std::array{Feed{"a", filled({9}, 0)}, ones}).commit();
  all_at_once([&](int /*caller*/) {
    for (int call = 0; call < 50; ++call) state.begin_step({&ones, 1}).commit();
    State(state).begin_step({&ones, 1}).commit();
  });
  EXPECT_TRUE(state.get("a").same_content(filled({9}, 1 + 50 * callers)));
}

}  // namespace
}  // namespace isomorph
