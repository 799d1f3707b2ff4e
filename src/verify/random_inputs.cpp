#include "verify/random_inputs.h"

#include <fmt/core.h>

#include <bit>
#include <cstring>
#include <random>

#include "support/error.h"
#include "support/narrow_float.h"

namespace isomorph {
namespace {

Tensor random_tensor(DType dtype, Extents shape, std::mt19937_64& generator) {
  Tensor tensor = Tensor::allocate(dtype, std::move(shape));
  for (std::int64_t position = 0; position < tensor.count(); ++position) {
    const double real = static_cast<double>(generator() >> 40) * 0x1p-24;
    std::uint64_t bits = real < 0.5 ? 0 : 1;
    if (dtype == DType::string) {
      tensor.mutable_elements<std::string>()[position] = std::to_string(bits);
      continue;
    }
    if (dtype == DType::f64) bits = std::bit_cast<std::uint64_t>(real);
    if (dtype == DType::f32) bits = std::bit_cast<std::uint32_t>(static_cast<float>(real));
    if (is_narrow_float(dtype)) bits = encode_narrow(dtype, real);
    std::memcpy(tensor.mutable_data() + position * size_of(dtype), &bits, size_of(dtype));
  }
  return tensor;
}

}  // namespace

std::vector<Feed> feeds_of(const NamedValues& values) {
  std::vector<Feed> feeds;
  for (const auto& [name, value] : values) feeds.push_back({name, value});
  return feeds;
}

void SizeChooser::learn(const ValueInfo& input, const Extents& shape) {
  if (!input.shape || input.shape->size() != shape.size()) return;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (const auto* name = std::get_if<std::string>(&(*input.shape)[axis])) named_.emplace(*name, shape[axis]);
  }
}

Extents SizeChooser::choose(const ValueInfo& input) {
  Extents shape;
  for (const Dimension& dimension : *input.shape) {
    const auto* name = std::get_if<std::string>(&dimension);
    if (name == nullptr) {
      shape.push_back(std::get<std::int64_t>(dimension));
      continue;
    }
    const std::int64_t usual = shape.empty() || name->find("batch") != std::string::npos ? 1 : 64;
    shape.push_back(name->empty() || *name == "?" ? usual : named_.emplace(*name, usual).first->second);
  }
  return shape;
}

std::vector<std::string> add_random_inputs(const Signature& signature, std::int64_t seed, NamedValues& values) {
  SizeChooser sizes;
  for (const ValueInfo& input : signature.inputs) {
    const auto given = values.find(input.name);
    if (given != values.end() && given->second.kind() == Object::Kind::tensor)
      sizes.learn(input, given->second.tensor().shape());
  }
  std::mt19937_64 generator(seed);
  std::vector<std::string> names;
  for (const ValueInfo& input : signature.inputs) {
    if (values.contains(input.name) || input.optional) continue;
    if (input.kind != Object::Kind::tensor || !input.shape) {
      fail({.code = ErrorCode::bad_input,
            .cause = fmt::format("no value can be made up for the input \"{}\", {}", input.name, to_string(input)),
            .remedy = "give it (with --input), or its shape (with --shape); sequences and maps need Python"});
    }
    values[input.name] = random_tensor(input.dtype, sizes.choose(input), generator);
    names.push_back(input.name);
  }
  return names;
}

}  // namespace isomorph
