#pragma once

#include "frontends/onnx/node.h"

// What the models of ai.onnx.ml share. Where the specification is silent they follow ONNX Runtime, which converters
// write for. Scores are [rows, classes].

namespace isomorph {

inline constexpr std::string_view ml_domain = "ai.onnx.ml";

/// A vector as one row, and further axes flattened into the row.
Value as_rows(const Value& x);
/// The first input as rows of f64 if it has that type, else of f32.
Value read_features(const OnnxNode& node);

/// In the order of TreeEnsemble's numbers.
enum class Transform : std::uint8_t { none, softmax, logistic, softmax_zero, probit };
Transform read_transform(const OnnxNode& node);
Value transformed(const Value& scores, Transform transform);

/// The numbers of the attribute `name` as a vector, of which there must be `count`.
Value as_row(std::string_view name, const std::vector<double>& values, std::int64_t count, DType dtype);

/// The attribute `strings` if the node has it, else `integers`.
Value read_labels(const OnnxNode& node, std::string_view strings, std::string_view integers);
/// The label of each row's first highest score.
Value best_label(const Value& labels, const Value& scores);
/// The second of two labels where the one score of a row exceeds `threshold`, else the first.
Value label_by_threshold(const Value& labels, const Value& score, double threshold);

}  // namespace isomorph
