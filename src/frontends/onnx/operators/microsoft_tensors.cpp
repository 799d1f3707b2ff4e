// ONNX Runtime's general operators on tensors. Several of them later became standard.

#include "frontends/onnx/table.h"
#include "ops/library/indexing.h"
#include "ops/library/parts.h"
#include "ops/library/products.h"
#include "ops/library/shapes.h"
#include "ops/primitives/accumulate.h"
#include "ops/primitives/hash.h"
#include "ops/primitives/search.h"

namespace isomorph {
namespace {

Value expand_dims(const OnnxNode& node) {
  const Axes axes = node.constant_integers(1);
  expect_count(axes.size(), 1, "axes");
  return unsqueeze(node.input(0), axes);
}

Value range(const OnnxNode& node) {
  const Value start = node.input(0);
  return arange(start, node.input(1), node.optional_input(2) ? node.input(2) : scalar(start.dtype(), 1));
}

Outputs unique(const OnnxNode& node) {
  const Value x = node.input(0);
  expect_rank(x.tensor_type(), 1, 1);
  const Groups groups = distinct_slices(x, 0, false);
  return {take(x, groups.firsts, 0), groups.group_of, groups.counts};
}

Value distances(const OnnxNode& node) {
  const bool is_squared = node.choice("metric", {"sqeuclidean", "euclidean"}) == 0;
  const Value squares = squared_distances(node.input(0), node.input(1));
  return is_squared ? squares : sqrt(squares);
}

Value hash(const OnnxNode& node) {
  const Value hashes = murmur_hash(node.input(0), static_cast<std::uint32_t>(node.integer("seed", 0)));
  return node.integer("positive", 1) == 1 ? hashes : bitcast(DType::i32, hashes);
}

Value unfold_tensor(const OnnxNode& node) {
  const Value x = node.input(0);
  const std::int64_t axis = normalize_axis(node.integer("dim", -1), x.rank());
  const std::int64_t size = node.integer("size");
  require_that(size <= x.shape()[axis], "a window of size {} does not fit in an axis of size {}",
               {size, x.shape()[axis]});
  return unfold(x, axis, size, node.integer("step", 1));
}

Value warp_time(const OnnxNode& node) {
  const Value costs = node.input(0);
  return cast(DType::i32, warping_path(costs.rank() == 3 ? squeeze(costs, {0}) : costs));
}

Value sparse_matmul(const OnnxNode& node) {
  return gemm(node.input(0), node.input(1), {}, node.real("alpha", 1), 1, node.flag("transA"), node.flag("transB"));
}

void import_tensors(OnnxTable& onnx) {
  onnx.add("GatherND", Since{1}, as_standard("GatherND", 11));
  onnx.add("GridSample", Since{1}, as_standard("GridSample", 16));
  onnx.add("Pad", Since{1}, as_standard("Pad", 11));
  onnx.add("SampleOp", Since{1}, as_standard("Identity", 1));
  onnx.add("Trilu", Since{1}, as_standard("Trilu", 14));
  onnx.add("ExpandDims", Since{1}, expand_dims);
  onnx.add("Range", Since{1}, range);
  onnx.add("Unique", Since{1}, unique);
  onnx.add("CDist", Since{1}, distances, "The metric is `euclidean` or `sqeuclidean`, as in ONNX Runtime.");
  onnx.add("UnfoldTensor", Since{1}, unfold_tensor);
  onnx.add("Inverse", Since{1}, of_input(matrix_inverse));
  onnx.add("DynamicTimeWarping", Since{1}, warp_time);
  onnx.add("SparseToDenseMatMul", Since{1}, sparse_matmul, "The sparse matrix is stored in the model, not fed.");
  onnx.add("MurmurHash3", Since{1}, hash);
}

const bool registered = register_onnx(import_tensors, "com.microsoft");

}  // namespace
}  // namespace isomorph
