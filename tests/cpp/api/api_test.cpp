// The public headers, on the sample of format 1. tests/samples/make.py has its graph.

#include <dlpack/dlpack.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <isomorph/isomorph.hpp>

#ifndef DLPACK_MAJOR_VERSION
struct DLManagedTensorVersioned {
  struct {
    std::uint32_t major, minor;
  } version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned*);
  std::uint64_t flags;
  DLTensor dl_tensor;
};
#endif

namespace {

using isomorph::Value;
using Floats = std::vector<float>;

const std::string sample = ISOMORPH_ROOT "/tests/samples/format-1.iso";
const std::string edges = ISOMORPH_ROOT "/examples/edges.onnx";

Floats floats_of(const Value& tensor) { return {tensor.elements<float>().begin(), tensor.elements<float>().end()}; }

isomorph::Shape shape_of(const Value& tensor) { return {tensor.shape().begin(), tensor.shape().end()}; }

void expect_refused(const auto& action, isomorph_status status, std::string_view words) {
  try {
    action();
    ADD_FAILURE() << "no error with " << words;
  } catch (const isomorph::Error& error) {
    EXPECT_EQ(error.status(), status) << error.what();
    EXPECT_NE(std::string_view(error.what()).find(words), std::string_view::npos) << error.what();
  }
}

class Sample : public testing::Test {
 protected:
  Sample() {
    const std::array<const char*, 2> words{"one", "two"};
    const std::int64_t count = 2;
    isomorph_value* strings = nullptr;
    EXPECT_EQ(isomorph_tensor_of_strings(1, &count, words.data(), nullptr, &strings), ISOMORPH_OK);
    feeds.emplace("words", strings);
  }

  const isomorph::Model model = isomorph::load(sample, 1);
  Floats x{1, 2, 3, 4};
  Floats shift{10, 20};
  isomorph::Values feeds{{"x", Value::wrap(x, {2, 2})}, {"shift", Value::wrap(shift, {1, 2})}};
  const isomorph::State state = model.state({{"past", "present"}});
};

TEST_F(Sample, DescribesItself) {
  ASSERT_EQ(isomorph_model_input_count(model.handle()), 4);
  const isomorph::Port port = model.inputs().at(0);
  EXPECT_STREQ(port.name, "x");
  EXPECT_EQ(port.dtype, ISOMORPH_F32);
  EXPECT_EQ(isomorph::Shape(port.shape, port.shape + port.rank), (isomorph::Shape{-1, 2}));
  EXPECT_STREQ(port.size_names[0], "n");
  EXPECT_EQ(model.outputs().size(), isomorph_model_output_count(model.handle()));
  EXPECT_EQ(model.outputs().back().kind, ISOMORPH_SEQUENCE);
  EXPECT_EQ(model.metadata("format"), "1");
  EXPECT_EQ(model.metadata("absent"), std::nullopt);
}

TEST_F(Sample, GivesTensorsStringsAndSequences) {
  feeds.emplace("past", feeds.at("shift"));
  const isomorph::Values outputs = model.run(feeds);
  EXPECT_EQ(floats_of(outputs.at("y")), (Floats{17, 30, 25, 42}));
  EXPECT_EQ(floats_of(outputs.at("present")), (Floats{10, 20, 1, 2, 3, 4}));
  EXPECT_EQ(outputs.at("cries").string(1), "two!");
  ASSERT_EQ(outputs.at("rows").count(), 2);
  EXPECT_EQ(floats_of(outputs.at("rows").item(1)), (Floats{3, 4}));
  expect_refused([&] { outputs.at("rows").item(2); }, ISOMORPH_BAD_ARGUMENT, "no item 2");
  expect_refused([&] { outputs.at("y").elements<int>(); }, ISOMORPH_BAD_ARGUMENT, "that type");
}

TEST_F(Sample, FillsTheCallersBufferOnlyIfItFits) {
  Floats buffer(4);
  expect_refused([&] { model.run(feeds, state, {{"y", Value::wrap(buffer, {4})}}); }, ISOMORPH_BAD_ARGUMENT,
                 "f32[2, 2]");
  EXPECT_EQ(buffer, Floats(4));
  model.run(feeds, state, {{"y", Value::wrap(buffer, {2, 2})}});
  EXPECT_EQ(buffer, (Floats{17, 30, 25, 42}));
}

TEST_F(Sample, AFailedCallLeavesTheStateAndAllBuffers) {
  model.run(feeds, state);
  Floats fitting(4);
  Floats small(1);
  const isomorph::Values out{{"y", Value::wrap(fitting, {2, 2})}, {"doubled", Value::wrap(small, {1})}};
  expect_refused([&] { model.run(feeds, state, out); }, ISOMORPH_BAD_ARGUMENT, "doubled");
  EXPECT_EQ(fitting, Floats(4));
  EXPECT_EQ(floats_of(state["past"]), x);
}

TEST_F(Sample, CarriesAState) {
  EXPECT_FALSE(model.run(feeds, state).contains("present"));
  const isomorph::State earlier = state.copy();
  x.assign({5, 6, 7, 8});
  model.run(feeds, state);
  state.truncate(3);
  EXPECT_EQ(floats_of(state["past"]), (Floats{1, 2, 3, 4, 5, 6}));
  state.reset();
  EXPECT_EQ(state["past"].count(), 0);
  EXPECT_EQ(floats_of(earlier["past"]), (Floats{1, 2, 3, 4}));
}

TEST_F(Sample, RefusesMisuseWithAStatus) {
  expect_refused([&] { model.run(feeds); }, ISOMORPH_BAD_INPUT, "past");
  expect_refused([&] { model.run({{"z", feeds.at("x")}}); }, ISOMORPH_BAD_INPUT, "\"z\"");
  expect_refused([&] { isomorph::load(sample).run(feeds, state); }, ISOMORPH_BAD_ARGUMENT, "another model");
  expect_refused([&] { Value::wrap(x, {-1, 2}); }, ISOMORPH_BAD_ARGUMENT, "negative");
  expect_refused([&] { Value::wrap(x, {3, 2}); }, ISOMORPH_BAD_ARGUMENT, "number of elements");
  expect_refused([] { isomorph::load(edges); }, ISOMORPH_BAD_FILE, "no compiled model");
  expect_refused([] { isomorph::load(sample + ".absent"); }, ISOMORPH_IO, ".absent");
  expect_refused([] { isomorph::load(sample, -1); }, ISOMORPH_BAD_ARGUMENT, "threads");
  EXPECT_EQ(isomorph_model_run(model.handle(), 0, nullptr, 0, nullptr), ISOMORPH_BAD_ARGUMENT);
  EXPECT_EQ(isomorph_model_run(model.handle(), 4, nullptr, 0, nullptr), ISOMORPH_BAD_ARGUMENT);
  EXPECT_EQ(isomorph_load(sample.c_str(), 1, nullptr), ISOMORPH_BAD_ARGUMENT);
  isomorph_value* made = nullptr;
  EXPECT_EQ(isomorph_tensor_wrap(ISOMORPH_F32, 0, nullptr, reinterpret_cast<char*>(x.data()) + 1, &made),
            ISOMORPH_BAD_ARGUMENT);
  const std::array items{feeds.at("x").handle(), feeds.at("x").handle()};
  EXPECT_EQ(isomorph_value_of_items(ISOMORPH_MAP, 2, items.data(), &made), ISOMORPH_BAD_ARGUMENT);
  EXPECT_EQ(made, nullptr);
  ASSERT_EQ(isomorph_value_of_items(ISOMORPH_SEQUENCE, 2, items.data(), &made), ISOMORPH_OK);
  EXPECT_EQ(floats_of(Value(made).item(1)), x);
}

TEST(DLPack, SharesMemoryBothWaysAndDeletesItsSourceLast) {
  Floats elements{0, 1, 2, 3, 4, 5, 6};
  isomorph::Shape shape{2, 3};
  isomorph::Shape strides{1, 2};
  int deletions = 0;
  DLManagedTensor source{{elements.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), strides.data(), 4},
                         &deletions,
                         [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  isomorph_value* tensor = nullptr;
  EXPECT_EQ(isomorph_tensor_from_dlpack(&source, &tensor), ISOMORPH_BAD_ARGUMENT);
  strides.assign({3, 1});
  DLManagedTensor malformed = source;
  malformed.dl_tensor.ndim = -1;
  malformed.dl_tensor.strides = nullptr;
  EXPECT_EQ(isomorph_tensor_from_dlpack(&malformed, &tensor), ISOMORPH_BAD_ARGUMENT);
  ASSERT_EQ(isomorph_tensor_from_dlpack(&source, &tensor), ISOMORPH_OK);
  DLManagedTensor* exported = nullptr;
  ASSERT_EQ(isomorph_tensor_to_dlpack(tensor, &exported), ISOMORPH_OK);
  isomorph_value_free(tensor);
  const DLTensor& view = exported->dl_tensor;
  EXPECT_EQ(view.data, &elements[1]);
  EXPECT_EQ(isomorph::Shape(view.strides, view.strides + view.ndim), strides);
  EXPECT_EQ(view.dtype.code, kDLFloat);
  EXPECT_EQ(deletions, 0);
  exported->deleter(exported);
  EXPECT_EQ(deletions, 1);
}

TEST(DLPack, KeepsTheReadOnlyFlagAndRefusesAnotherVersion) {
  Floats elements{1, 2};
  std::int64_t size = 2;
  int deletions = 0;
  DLManagedTensorVersioned source{{2, 0},
                                  &deletions,
                                  [](DLManagedTensorVersioned* self) { ++*static_cast<int*>(self->manager_ctx); },
                                  1,
                                  {elements.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &size, nullptr, 0}};
  expect_refused([&] { Value::from_dlpack(&source); }, ISOMORPH_BAD_ARGUMENT, "DLPack 2.0");
  source.version = {1, 99};
  DLManagedTensorVersioned* exported = nullptr;
  {
    const Value tensor = Value::from_dlpack(&source);
    EXPECT_EQ(tensor.elements<const float>().data(), elements.data());
    expect_refused([&] { tensor.elements<float>(); }, ISOMORPH_BAD_ARGUMENT, "read-only");
    expect_refused([&] { tensor.to_dlpack(); }, ISOMORPH_BAD_ARGUMENT, "read-only");

    const std::string path = testing::TempDir() + "isomorph-" + std::to_string(getpid()) + ".ir";
    std::ofstream(path) << "isomorph 1 def main(x: f32[2]) { return x }";
    const isomorph::Model same = isomorph::compile(path, {.cache = false});
    unlink(path.c_str());
    const std::string output = same.outputs().at(0).name;
    const Value result = same.run({{"x", tensor}}).at(output);
    EXPECT_EQ(floats_of(result), elements);
    EXPECT_NE(result.elements<float>().data(), elements.data());
    expect_refused([&] { same.run({{"x", result}}, {{output, tensor}}); }, ISOMORPH_BAD_ARGUMENT, "read-only");

    const isomorph_value* item = tensor.handle();
    isomorph_value* sequence = nullptr;
    ASSERT_EQ(isomorph_value_of_items(ISOMORPH_SEQUENCE, 1, &item, &sequence), ISOMORPH_OK);
    exported = Value(sequence).item(0).to_dlpack_versioned();
  }
  EXPECT_EQ(exported->version.major, 1U);
  EXPECT_EQ(exported->flags, 1U);
  EXPECT_EQ(exported->dl_tensor.data, elements.data());
  EXPECT_EQ(deletions, 0);
  exported->deleter(exported);
  EXPECT_EQ(deletions, 1);

  const Value plain = Value::from_dlpack(Value::wrap(elements, {2}).to_dlpack());
  EXPECT_EQ(Value::from_dlpack(plain.to_dlpack_versioned()).elements<float>().data(), elements.data());
}

TEST(Compiler, AppliesItsOptionsAndSaves) {
  const Floats pixels(std::size_t{64} * 64, 1);
  const Value image = Value::wrap(pixels, {1, 1, 64, 64});
  const std::string path = testing::TempDir() + "isomorph-" + std::to_string(getpid()) + ".iso";
  isomorph::compile(edges, {.shapes = {{"image", {"pages", 1, 64, 64}}}, .outputs = {"slopes"}, .cache = false})
      .save(path);
  std::ifstream file(path, std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  unlink(path.c_str());
  isomorph_model* handle = nullptr;
  ASSERT_EQ(isomorph_load_bytes(bytes.data(), bytes.size(), 0, &handle), ISOMORPH_OK);
  const isomorph::Model loaded({handle, isomorph_model_free});
  EXPECT_STREQ(loaded.inputs().at(0).size_names[0], "pages");
  EXPECT_EQ(shape_of(loaded.run({{"image", image}}).at("slopes")), (isomorph::Shape{1, 2, 64, 64}));

  EXPECT_TRUE(isomorph::compile(edges, {.constants = {{"image", image}}, .cache = false}).inputs().empty());
  expect_refused([] { isomorph::compile(edges, {.target = "z80"}); }, ISOMORPH_BAD_ARGUMENT, "z80");
  expect_refused([] { isomorph::compile(edges, {.precision = "bf16", .exact = true}); }, ISOMORPH_BAD_ARGUMENT,
                 "exact");
  expect_refused([] { isomorph::compile(edges, {.padding = "drop"}); }, ISOMORPH_BAD_ARGUMENT, "compute or skip");
  EXPECT_EQ(isomorph_compile_bytes("junk", 4, nullptr, &handle), ISOMORPH_BAD_FILE);
}

TEST(Compiler, TakesIrText) {
  const std::string text = "isomorph 1 def main(x: f32[n]) with (output_names=[\"y\"]) { return abs(x) }";
  isomorph_model* handle = nullptr;
  ASSERT_EQ(isomorph_compile_bytes(text.data(), text.size(), nullptr, &handle), ISOMORPH_OK);
  const isomorph::Model model({handle, isomorph_model_free});
  const Floats x(3, -1);
  EXPECT_EQ(shape_of(model.run({{"x", Value::wrap(x, {3})}}).at("y")), (isomorph::Shape{3}));
}

TEST(Compiler, CachesWeightsFromMemoryOnlyOnRequest) {
  std::string folder = testing::TempDir() + "isomorph-XXXXXX";
  setenv("ISOMORPH_CACHE_DIR", mkdtemp(folder.data()), 1);
  const Floats pixels(std::size_t{64} * 64, 1);
  for (const bool asked : {false, true}) {
    isomorph::compile(edges, {.constants = {{"image", Value::wrap(pixels, {1, 1, 64, 64})}}, .cache_weights = asked});
    EXPECT_EQ(std::filesystem::exists(folder + "/models"), asked);
  }
  std::filesystem::remove_all(folder);
}

TEST(Loading, KeepsAFileMappedOnlyIfItIsShared) {
  for (const bool share : {false, true}) {
    const isomorph::Model model = isomorph::load(sample, 1, share);
    std::ifstream file("/proc/self/maps");
    const std::string maps(std::istreambuf_iterator<char>(file), {});
    EXPECT_EQ(maps.find("format-1.iso") != std::string::npos, share);
  }
}

}  // namespace
