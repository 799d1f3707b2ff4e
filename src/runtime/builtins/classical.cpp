#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/builtins/arguments.h"
#include "runtime/builtins/key_table.h"

// The routines of ops/primitives/classical.h, but for the forest.

namespace isomorph {
namespace {

/// The matrix whose quadratic form measures how far probabilities are from agreeing with the chances that each class
/// beats each later one.
std::vector<double> disagreement(std::span<const double> chances, std::size_t classes) {
  std::vector<double> matrix(classes * classes);
  auto chance = chances.begin();
  for (std::size_t i = 0; i < classes; ++i) {
    for (std::size_t j = i + 1; j < classes; ++j, ++chance) {
      matrix[(i * classes) + i] += (1 - *chance) * (1 - *chance);
      matrix[(j * classes) + j] += *chance * *chance;
      matrix[(i * classes) + j] = matrix[(j * classes) + i] = -*chance * (1 - *chance);
    }
  }
  return matrix;
}

/// Wu, Lin and Weng's second method. It stops where LIBSVM stops, because trained models expect those digits.
void minimise(const std::vector<double>& matrix, std::span<double> probabilities) {
  const std::size_t classes = probabilities.size();
  const double uniform = 1 / static_cast<double>(classes);
  std::ranges::fill(probabilities, uniform);
  const auto slope = [&](std::size_t i) {
    return std::inner_product(probabilities.begin(), probabilities.end(), &matrix[i * classes], 0.0);
  };
  for (std::size_t sweep = 0; sweep < std::max<std::size_t>(100, classes); ++sweep) {
    double level = 0;
    for (std::size_t i = 0; i < classes; ++i) level += probabilities[i] * slope(i);
    bool settled = true;
    for (std::size_t i = 0; i < classes; ++i) settled = settled && std::abs(slope(i) - level) < 0.005 * uniform;
    if (settled) return;
    for (std::size_t i = 0; i < classes; ++i) {
      const double here = slope(i);
      const double step = (level - here) / matrix[(i * classes) + i];
      probabilities[i] += step;
      for (double& probability : probabilities) probability /= 1 + step;
      level = (level + (step * (here + level))) / ((1 + step) * (1 + step));
    }
  }
}

Object couple_pairs(Arguments arguments) {
  const Tensor& chances = arguments[0].tensor();
  const std::int64_t classes = only<std::int64_t>(arguments[1]);
  Tensor result = Tensor::allocate(DType::f64, {chances.shape()[0], classes});
  for (std::int64_t row = 0; row < chances.shape()[0]; ++row) {
    minimise(disagreement(chances.elements<double>().subspan(row * chances.shape()[1]), classes),
             result.mutable_elements<double>().subspan(row * classes, classes));
  }
  return result;
}

/// See CountNgrams for the trie.
Object count_ngrams(Arguments arguments) {
  const Tensor& tokens = arguments[0].tensor();
  const SortedKeys edges(arguments[1].tensor().elements<std::int64_t>(), tokens.count());
  const std::span<const std::int64_t> columns = arguments[2].tensor().elements<std::int64_t>();
  const std::int64_t radix = only<std::int64_t>(arguments[3]);
  const std::int64_t width = only<std::int64_t>(arguments[4]);
  const std::int64_t length = tokens.shape()[1];
  const std::int64_t widest_step = std::min(only<std::int64_t>(arguments[5]), length) + 1;

  Tensor result = Tensor::zeros(DType::f32, {tokens.shape()[0], width});
  const auto count_from = [&](std::span<const std::int64_t> text, std::int64_t step, std::span<float> counts) {
    for (std::int64_t at = 0, node = 0; at < std::ssize(text); at += step) {
      node = edges.find((node * radix) + text[at]) + 1;
      if (node > std::ssize(columns)) return;
      // A single token is the same at every step.
      if (columns[node - 1] >= 0 && (at > 0 || step == 1)) ++counts[columns[node - 1]];
    }
  };
  for (std::int64_t row = 0; row * length < tokens.count(); ++row) {
    const auto text = tokens.elements<std::int64_t>().subspan(row * length, length);
    const std::span<float> counts = result.mutable_elements<float>().subspan(row * width, width);
    for (std::int64_t at = 0; at < length; ++at) {
      for (std::int64_t step = 1; step <= widest_step; ++step) count_from(text.subspan(at), step, counts);
    }
  }
  return result;
}

Object zip_maps(Arguments arguments) {
  const std::int64_t width = arguments[0].tensor().count();
  const Tensor& values = arguments[1].tensor();
  std::vector<Object> maps;
  maps.reserve(values.shape()[0]);
  for (std::int64_t row = 0; row < values.shape()[0]; ++row) {
    Tensor entries = Tensor::allocate(values.dtype(), {width});
    const std::size_t size = entries.bytes().size();
    std::ranges::copy(values.bytes().subspan(row * size, size), entries.mutable_data());
    maps.push_back({Object::Kind::map, {arguments[0], std::move(entries)}});
  }
  return {Object::Kind::sequence, std::move(maps)};
}

Object unzip_map(Arguments arguments) {
  return {Object::Kind::tuple, {arguments[0].fields().begin(), arguments[0].fields().end()}};
}

const bool registered = register_builtin("couple_pairs", couple_pairs) &&
                        register_builtin("count_ngrams", count_ngrams) && register_builtin("zip_maps", zip_maps) &&
                        register_builtin("unzip_map", unzip_map);

}  // namespace
}  // namespace isomorph
