#include "ops/library/random.h"

#include <bit>

#include "frontends/onnx/node.h"
#include "ops/library/parts.h"

namespace isomorph {
namespace {

/// From the option and from the attribute, which only Dropout gives as an integer.
Seed seed_of(const OnnxNode& node, bool integer = false) {
  Seed seed{.repeated = node.seed_option()};
  if (node.has("seed")) seed.stream = integer ? node.integer("seed") : std::bit_cast<std::int64_t>(node.real("seed"));
  return seed;
}

Value uniform(const OnnxNode& node, DType dtype, const Shape& shape) {
  const double low = node.real("low", 0);
  return cast(dtype, random_uniform(dtype, shape, seed_of(node)) * (node.real("high", 1) - low) + low);
}

Value normal(const OnnxNode& node, DType dtype, const Shape& shape) {
  return cast(dtype, random_normal(dtype, shape, seed_of(node)) * node.real("scale", 1) + node.real("mean", 0));
}

void add_distribution(OnnxTable& onnx, std::string_view name, std::string_view like_name,
                      Value (*draw)(const OnnxNode&, DType, const Shape&)) {
  onnx.add(name, Since{1}, [draw](const OnnxNode& node) {
    const Extents extents = node.integers("shape");
    if (std::ranges::any_of(extents, [](std::int64_t extent) { return extent < 0; })) invalid("a size is negative");
    return draw(node, node.dtype("dtype", DType::f32), shape_of(extents));
  });
  onnx.add(like_name, Since{1}, [draw](const OnnxNode& node) {
    return draw(node, node.dtype("dtype", node.input(0).dtype()), node.input(0).shape());
  });
}

Outputs keep_all(const OnnxNode& node, DType mask) { return {node.input(0), full(mask, node.input(0).shape(), 1)}; }

Outputs import_dropout(const OnnxNode& node) {
  const Seed seed = seed_of(node, true);
  const Value given_ratio = node.optional_input(1);
  const Value training = node.optional_input(2);
  if (!training || (training.constant() != nullptr && read_integer(training).is(0)))
    return keep_all(node, DType::boolean);
  const DType real = accumulator_of(node.input(0).dtype());
  const Value ratio = select(reshape(training, {}),
                             given_ratio ? reshape(cast(real, given_ratio), {}) : scalar(real, 0.5), scalar(real, 0));
  return dropout(node.input(0), ratio, seed);
}

void import_random(OnnxTable& onnx) {
  add_distribution(onnx, "RandomUniform", "RandomUniformLike", uniform);
  add_distribution(onnx, "RandomNormal", "RandomNormalLike", normal);
  onnx.add("Multinomial", Since{7}, [](const OnnxNode& node) {
    return multinomial(node.input(0), node.integer("sample_size", 1), node.dtype("dtype", DType::i32), seed_of(node));
  });
  onnx.add("Bernoulli", Since{15}, [](const OnnxNode& node) {
    const Value chances = widened(node.input(0));
    return cast(node.dtype("dtype", node.input(0).dtype()),
                less(random_uniform(chances.dtype(), chances.shape(), seed_of(node)), chances));
  });
  // Before opset 12, a model could not ask for training; before 10, the mask had the data's type.
  onnx.add("Dropout", Since{7}, [](const OnnxNode& node) {
    node.ignore("ratio");
    return keep_all(node, node.opset() < 10 ? node.input(0).dtype() : DType::boolean);
  });
  onnx.add("Dropout", Since{12}, import_dropout);
}

const bool registered = register_onnx(import_random);

}  // namespace
}  // namespace isomorph
