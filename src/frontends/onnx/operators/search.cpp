#include "ops/primitives/search.h"

#include <cmath>

#include "frontends/onnx/node.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"

namespace isomorph {
namespace {

Outputs top_k(const OnnxNode& node, const Expr& count) {
  const Value x = node.input(0);
  const std::int64_t axis = normalize_axis(node.integer("axis", -1), x.rank());
  node.ignore("sorted");
  const Value positions = top_positions(x, axis, count, node.flag("largest", true));
  return {take_along(x, positions, axis), positions};
}

struct Sliced {
  Value x;
  std::int64_t axis;
};

/// Without an axis, an operator works on the flattened input.
Sliced sliced_input(const OnnxNode& node) {
  const Value x = node.input(0);
  if (!node.has("axis")) return {reshape(x, {product(x.shape())}), 0};
  return {x, normalize_axis(node.integer("axis"), x.rank())};
}

Value corners_of(const Value& boxes) {
  expect_rank(boxes.tensor_type(), 3, 3);
  const Value centre = slice(boxes, 2, 0, 2);
  const Value reach = slice(boxes, 2, 2, boxes.shape()[2] - 2) / 2;
  return concat({centre - reach, centre + reach}, 2);
}

Value non_max_suppression(const OnnxNode& node) {
  const auto limit = [&](std::size_t position, DType dtype, double fallback) {
    const Value given = node.optional_input(position);
    return given && !product(given.shape()).is(0) ? reshape(cast(dtype, given), {}) : scalar(dtype, fallback);
  };
  const Value boxes = cast(DType::f32, node.input(0));
  return suppress_boxes(node.flag("center_point_box") ? corners_of(boxes) : boxes, cast(DType::f32, node.input(1)),
                        limit(2, DType::i64, 0), limit(3, DType::f32, 0), limit(4, DType::f32, NAN));
}

void import_searches(OnnxTable& onnx) {
  onnx.add("NonZero", Since{9}, [](const OnnxNode& node) { return nonzero(node.input(0)); });
  onnx.add("Compress", Since{9}, [](const OnnxNode& node) {
    const auto [x, axis] = sliced_input(node);
    expect_rank(node.input(1).tensor_type(), 1, 1);
    return take(x, squeeze(nonzero(node.input(1)), {0}), axis);
  });
  onnx.add("TopK", Since{1}, [](const OnnxNode& node) { return top_k(node, node.integer("k")); });
  onnx.add("TopK", Since{10}, [](const OnnxNode& node) { return top_k(node, read_integer(node.input(1))); });
  onnx.add("Unique", Since{11}, [](const OnnxNode& node) {
    const auto [x, axis] = sliced_input(node);
    const Groups groups = distinct_slices(x, axis, node.flag("sorted", true));
    return Outputs{take(x, groups.firsts, axis), groups.firsts, groups.group_of, groups.counts};
  });
  onnx.add("NonMaxSuppression", Since{10}, non_max_suppression);
}

const bool registered = register_onnx(import_searches);

}  // namespace
}  // namespace isomorph
