#include "frontends/onnx/operators/ml_scores.h"
#include "ops/library/parts.h"
#include "ops/library/products.h"
#include "ops/primitives/classical.h"

// Linear models and support vector machines.

namespace isomorph {
namespace {

/// An attribute as a matrix of `dtype` with so many rows.
Value read_matrix(const OnnxNode& node, std::string_view name, std::int64_t rows, DType dtype) {
  const std::vector<float> values = node.reals(name);
  if (rows < 1 || values.empty() || std::ssize(values) % rows != 0) {
    invalid(fmt::format("the {} values of \"{}\" do not fill {} rows", values.size(), name, rows));
  }
  return cast(dtype, reshape(constant_vector(values), {rows, std::ssize(values) / rows}));
}

/// Each row of `x` times each row of `weights`.
Value dot_rows(const Value& x, const Value& weights) { return matmul(x, transpose(weights, {1, 0})); }

Value read_row(const OnnxNode& node, std::string_view name, std::int64_t count, DType dtype) {
  const std::vector<float> values = node.reals(name);
  return as_row(name, {values.begin(), values.end()}, count, dtype);
}

Value weighted_sums(const OnnxNode& node, std::int64_t count) {
  const Value x = read_features(node);
  return dot_rows(x, read_matrix(node, "coefficients", count, x.dtype()));
}

Value linear_scores(const OnnxNode& node, std::int64_t count) {
  const Value sums = weighted_sums(node, count);
  return node.reals("intercepts").empty() ? sums : sums + read_row(node, "intercepts", count, sums.dtype());
}

Value result_of(const OnnxNode& node, const Value& scores) {
  return cast(DType::f32, transformed(scores, read_transform(node)));
}

std::int64_t count_of(const Value& vector) { return vector.constant()->count(); }

Outputs classify_linearly(const OnnxNode& node) {
  node.ignore("multi_class");
  const Value labels = read_labels(node, "classlabels_strings", "classlabels_ints");
  const std::int64_t intercepts = std::ssize(node.reals("intercepts"));
  const std::int64_t count = intercepts > 0 ? intercepts : count_of(labels);
  const Value scores = linear_scores(node, count);
  if (count > 1 || count_of(labels) == 1) return {best_label(labels, scores), result_of(node, scores)};
  if (count_of(labels) != 2) invalid(fmt::format("one score cannot choose among {} labels", count_of(labels)));
  const Value label = label_by_threshold(labels, scores, 0);
  return {label,
          result_of(node, concat({read_transform(node) == Transform::none ? 1.0 - scores : -scores, scores}, 1))};
}

/// The kernel of each row and each support vector.
Value similarities(const OnnxNode& node, std::int64_t count) {
  const Value x = read_features(node);
  const Value vectors = read_matrix(node, "support_vectors", count, x.dtype());
  const std::vector<float> parameters = node.reals("kernel_params", {0, 0, 0});
  if (parameters.size() != 3) invalid("kernel_params should be gamma, coef0 and degree");
  const double gamma = parameters[0];
  const auto affine = [&] { return dot_rows(x, vectors) * gamma + parameters[1]; };
  switch (node.choice("kernel_type", {"LINEAR", "POLY", "SIGMOID", "RBF"})) {
    case 0: return dot_rows(x, vectors);
    case 1: return apply(Op::pow, {affine(), scalar(x.dtype(), parameters[2])});
    case 2: return tanh(affine());
    default: break;
  }
  return exp(squared_distances(x, vectors) * -gamma);
}

/// Unless classes meet in pairs, the first rho is the only one that counts.
Value plus_rho(const OnnxNode& node, const Value& sums) {
  const std::vector<float> rho = node.reals("rho");
  return rho.empty() ? sums : sums + rho.front();
}

/// A machine without support vectors is a linear model.
Value scores_without_vectors(const OnnxNode& node, std::int64_t count) {
  for (const std::string_view unused : {"kernel_type", "kernel_params", "support_vectors", "prob_a", "prob_b"})
    node.ignore(unused);
  return plus_rho(node, weighted_sums(node, count));
}

Value regress_with_vectors(const OnnxNode& node) {
  const std::int64_t count = node.integer("n_supports", 0);
  const DType dtype = read_features(node).dtype();
  const Value scores =
      count == 0 ? scores_without_vectors(node, 1)
                 : plus_rho(node, dot_rows(similarities(node, count), read_matrix(node, "coefficients", 1, dtype)));
  return result_of(node, node.flag("one_class") ? cast(dtype, less(0.0, scores)) * 2 - 1 : scores);
}

/// Every class meets each later one; a positive score is a vote for the first.
struct Duels {
  Value scores;
  Value votes;
};

Duels hold_duels(const OnnxNode& node, const std::vector<std::int64_t>& vectors_per_class) {
  const std::int64_t classes = std::ssize(vectors_per_class);
  std::vector<std::int64_t> starts{0};
  for (const std::int64_t count : vectors_per_class) {
    if (count < 0 || count > 1 << 30) invalid("vectors_per_class holds an impossible count");
    starts.push_back(starts.back() + count);
  }
  const Value kernels = similarities(node, starts.back());
  const Value coefficients = read_matrix(node, "coefficients", classes - 1, kernels.dtype());

  // What the vectors of each class add to its duel with each other one.
  std::vector<Value> shares;
  for (std::int64_t i = 0; i < classes; ++i) {
    const auto own = [&](const Value& x) { return slice(x, 1, starts[i], vectors_per_class[i]); };
    shares.push_back(dot_rows(own(kernels), own(coefficients)));
  }
  std::vector<std::int64_t> of_first;
  std::vector<std::int64_t> of_second;
  for (std::int64_t i = 0; i < classes; ++i) {
    for (std::int64_t j = i + 1; j < classes; ++j) {
      of_first.push_back((i * (classes - 1)) + j - 1);
      of_second.push_back((j * (classes - 1)) + i);
    }
  }
  const Value all = concat(shares, 1);
  const Value first = constant_vector(of_first);
  const Value second = constant_vector(of_second);
  const Value scores =
      take(all, first, 1) + take(all, second, 1) + read_row(node, "rho", std::ssize(of_first), all.dtype());
  const auto ballots = [&](const Value& wins, const Value& share) {
    const Value winner = equal(unsqueeze(share / static_cast<double>(classes - 1), {1}), iota(DType::i64, classes));
    return matmul(cast(DType::f32, wins), cast(DType::f32, winner));
  };
  return {scores, ballots(less(0.0, scores), first) + ballots(~less(0.0, scores), second)};
}

Outputs classify_with_vectors(const OnnxNode& node) {
  const Value labels = read_labels(node, "classlabels_strings", "classlabels_ints");
  const std::vector<std::int64_t> vectors_per_class = node.integers("vectors_per_class");
  if (std::ranges::all_of(vectors_per_class, [](std::int64_t count) { return count == 0; })) {
    const Value scores = scores_without_vectors(node, count_of(labels));
    return {best_label(labels, scores), result_of(node, scores)};
  }
  const std::int64_t classes = std::ssize(vectors_per_class);
  auto [scores, votes] = hold_duels(node, vectors_per_class);
  node.ignore("prob_b");
  if (!node.reals("prob_a").empty()) {
    constexpr double least_chance = 1e-7;
    const std::int64_t pairs = classes * (classes - 1) / 2;
    const Value slopes = read_row(node, "prob_a", pairs, scores.dtype());
    const Value chances = sigmoid(-(scores * slopes + read_row(node, "prob_b", pairs, scores.dtype())));
    scores = couple_pairs(min(max(chances, least_chance), 1 - least_chance), classes);
  } else if (classes == 2) {
    scores = concat({-scores, scores}, 1);
  }
  return {best_label(labels, votes), result_of(node, scores)};
}

void import_linear_models(OnnxTable& onnx) {
  onnx.add("LinearClassifier", Since{1}, classify_linearly);
  onnx.add("LinearRegressor", Since{1},
           [](const OnnxNode& node) { return result_of(node, linear_scores(node, node.integer("targets", 1))); });
  onnx.add("SVMClassifier", Since{1}, classify_with_vectors);
  onnx.add("SVMRegressor", Since{1}, regress_with_vectors);
}

const bool registered = register_onnx(import_linear_models, ml_domain);

}  // namespace
}  // namespace isomorph
