#include "frontends/onnx/operators/ml_scores.h"

#include <numbers>

#include "ops/library/activations.h"
#include "ops/library/parts.h"
#include "ops/primitives/search.h"

namespace isomorph {
namespace {

/// A softmax in which scores of about zero stay about zero.
Value softmax_of_nonzero(const Value& scores) {
  const Value highest = reduce(Combiner::max, scores, {1});
  const Value weights = select(less(1e-7, abs(scores)), exp(scores - highest), scores * exp(-highest));
  return weights / reduce(Combiner::sum, weights, {1});
}

/// The normal quantile, by Winitzki's approximation of the inverse error function.
Value probit(const Value& chance) {
  constexpr double fitted = 0.147;
  const Value centred = chance * 2 - 1;
  const Value logarithm = log((1.0 - centred) * (centred + 1));
  const Value middle = logarithm * 0.5 + 2 / (std::numbers::pi * fitted);
  const Value size = sqrt((sqrt(middle * middle - logarithm / fitted) - middle) * 2);
  return select(less(centred, 0), -size, size);
}

}  // namespace

Value as_rows(const Value& x) {
  if (x.rank() < 2) return reshape(x, {1, product(x.shape())});
  return reshape(x, {x.shape()[0], product(tail(x.shape(), 1))});
}

Value read_features(const OnnxNode& node) {
  const Value x = as_rows(node.input(0));
  return x.dtype() == DType::f64 ? x : cast(DType::f32, x);
}

Transform read_transform(const OnnxNode& node) {
  return static_cast<Transform>(
      node.choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

Value transformed(const Value& scores, Transform transform) {
  switch (transform) {
    case Transform::softmax: return softmax(scores, {1});
    case Transform::logistic: return sigmoid(scores);
    case Transform::softmax_zero: return softmax_of_nonzero(scores);
    case Transform::probit: return probit(scores);
    case Transform::none: break;
  }
  return scores;
}

Value as_row(std::string_view name, const std::vector<double>& values, std::int64_t count, DType dtype) {
  if (std::ssize(values) != count)
    invalid(fmt::format("\"{}\" has {} values, but needs {}", name, values.size(), count));
  return cast(dtype, Value(Tensor::of(DType::f64, {count}, values)));
}

Value read_labels(const OnnxNode& node, std::string_view strings, std::string_view integers) {
  const std::vector<std::string> texts = node.texts(strings);
  const std::vector<std::int64_t> numbers = node.integers(integers);
  return texts.empty() ? constant_vector(numbers) : constant_vector(texts);
}

Value best_label(const Value& labels, const Value& scores) {
  return take(labels, squeeze(top_positions(scores, 1, 1, true), {1}), 0);
}

Value label_by_threshold(const Value& labels, const Value& score, double threshold) {
  return take(labels, cast(DType::i64, squeeze(less(threshold, score), {1})), 0);
}

}  // namespace isomorph
