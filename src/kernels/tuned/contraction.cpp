#include "kernels/tuned/contraction.h"

#include <algorithm>

#include "ir/rewrite_log.h"
#include "kernels/loop_nest.h"
#include "kernels/tuned/blocks.h"
#include "kernels/tuned/depthwise.h"
#include "kernels/tuned/product.h"
#include "kernels/tuned/winograd.h"
#include "ops/primitives/quantized.h"

namespace isomorph {
namespace {

/// For a problem whose results are not stored, or not there.
Destination nowhere() {
  return {.offset = [](const Index&) { return Expr(0); }};
}

bool is_depthwise(const Conv& conv, const TensorType& weights) {
  return conv.groups > 1 && weights.shape[0].is(conv.groups) && weights.shape[1].is(1);
}

void set_result(Problem& problem, const FusedContraction& fused, const Destination& destination, const Index& at) {
  problem.is_exact = fused.is_exact;
  problem.target = destination.buffer;
  problem.offset = destination.offset(at);
  problem.sum = variable("sum", fused.type.dtype);
  if (!fused.extras.empty()) problem.zero_point = cast(DType::i32, fused.extras[0]({}));
  problem.value = fused.epilogue(at, problem.sum);
}

Problem describe_conv(const FusedContraction& fused, const Conv& conv, const Destination& destination) {
  const Shape& weights = fused.right.shape();
  const bool depthwise = is_depthwise(conv, fused.right.type);
  const Axis image(fused.type.shape[0]);
  const Axis group(depthwise ? 1 : conv.groups);
  Problem problem{.outer = {image, group}, .channel = Axis(weights[1]), .column = Axis(weights[0] / group.extent)};
  const Expr output = group.at * problem.column.extent + problem.column.at;
  Index source{image.at, depthwise ? output : group.at * problem.channel.extent + problem.channel.at};
  Index tap{output, problem.channel.at};
  Index result{image.at, output};
  for (std::size_t i = 0; i < conv.space.size(); ++i) {
    Slide& slide = i + 1 == conv.space.size() ? problem.x : problem.y;
    slide = {Axis(conv.space[i]),  Axis(fused.left.shape()[i + 2]),
             Axis(weights[i + 2]), conv.strides[i],
             conv.dilations[i],    conv.pads[i]};
    source.push_back(slide.source.at);
    tap.push_back(slide.tap.at);
    result.push_back(slide.result.at);
  }
  if (depthwise) problem.factors = Factors::of(fused.left.dtype(), {.has_byte_dots = false});
  if (!fused.producer) problem.input = fused.left(source);
  problem.weight = fused.right(tap);
  set_result(problem, fused, destination, result);
  return problem;
}

/// An operand's element at the result's batch index and the two given positions.
Expr read_matrix(const View& matrix, const std::vector<Axis>& batch, const Expr& row, const Expr& column) {
  Index at;
  const std::size_t rank = matrix.shape().size();
  for (std::size_t i = 0; i + 2 < rank; ++i)
    at.push_back(matrix.shape()[i].is(1) ? 0 : batch[batch.size() + 2 - rank + i].at);
  at.insert(at.end(), {row, column});
  return matrix(at);
}

/// With `transposed`, computes the transpose as right^T * left^T.
Problem describe_matmul(const FusedContraction& fused, const Destination& destination, bool transposed) {
  const Shape& shape = fused.type.shape;
  const Axis m(shape[shape.size() - 2]);
  const Axis n(shape.back());
  Problem problem{.channel = Axis(fused.left.shape().back()), .column = transposed ? m : n};
  problem.x.result = problem.x.source = transposed ? n : m;
  Index result;
  for (std::size_t i = 0; i + 2 < shape.size(); ++i) result.push_back(problem.outer.emplace_back(shape[i]).at);
  result.insert(result.end(), {m.at, n.at});
  problem.input = read_matrix(fused.left, problem.outer, m.at, problem.channel.at);
  problem.weight = read_matrix(fused.right, problem.outer, problem.channel.at, n.at);
  if (transposed) std::swap(problem.input, problem.weight);
  set_result(problem, fused, destination, result);
  return problem;
}

/// Vectors run along the columns of the operand that is packed, so that one should be constant or lie that way.
bool prefers_transposed(const FusedContraction& fused, const Constants& constants) {
  if (!fused.extras.empty()) return false;
  const auto cost = [&](bool transposed) {
    const Problem problem = describe_matmul(fused, nowhere(), transposed);
    const double columns = estimate(problem.column.extent);
    const double idle_lanes = std::max(1.0, 8 / std::max(1.0, columns));
    if (KnownWeights(problem, constants).tensor != nullptr) return idle_lanes;
    // Each task packs a panel, by copying or by gathering, and its rows share that cost.
    const double packing = stride_along(problem.weight, problem.column.at) <= 1 ? 2 : 24;
    return idle_lanes * (1 + (packing / std::clamp(estimate(problem.x.result.extent), 1.0, 512.0)));
  };
  // Those who use the result mostly want it the plain way round.
  return cost(true) * 1.03 < cost(false);
}

}  // namespace

ContractionKind classify(const Call& call, const TensorType& left, const TensorType& right) {
  const auto is_empty = [](const Expr& extent) { return extent.is(0); };
  if (std::ranges::any_of(left.shape, is_empty) || std::ranges::any_of(right.shape, is_empty))
    return ContractionKind::none;
  if (call.op() == op_of<BlockMatMul>())
    return has_packable_blocks(call) ? ContractionKind::general : ContractionKind::none;
  if (left.dtype != DType::f32 && left.dtype != DType::bf16 && call.args.size() != 3) return ContractionKind::none;
  if (call.op() == op_of<MatMul>()) return ContractionKind::general;
  const auto conv = match<Conv>(&call);
  const auto is_known = [](const Expr& extent) { return extent.as_integer().has_value(); };
  if (!conv || conv->space.empty() || conv->space.size() > 2 || !std::ranges::all_of(right.shape, is_known)) {
    return ContractionKind::none;
  }
  if (is_depthwise(*conv, right)) return left.dtype == DType::bf16 ? ContractionKind::none : ContractionKind::depthwise;
  for (std::size_t i = 0; i < conv->space.size(); ++i) {
    const bool keeps_pixels = conv->strides[i] == 1 && conv->pads[i].is(0) && conv->space[i].same_as(left.shape[i + 2]);
    if (!keeps_pixels || !right.shape[i + 2].is(1) || conv->groups != 1) return ContractionKind::general;
  }
  return ContractionKind::pointwise;
}

std::size_t vector_axis_of(const FusedContraction& fused, const Constants& constants) {
  if (fused.call->op() == op_of<Conv>()) return 1;
  return fused.type.shape.size() - (prefers_transposed(fused, constants) ? 2 : 1);
}

std::string emit_contraction(KernelBuilder& kernel, const FusedContraction& fused, const Destination& destination) {
  if (fused.call->op() == op_of<BlockMatMul>()) return emit_block_product(kernel, fused, destination);
  const auto conv = match<Conv>(fused.call);
  const bool transposed = !conv && prefers_transposed(fused, kernel.constants());
  if (transposed) note_choice<"product-transposed">();
  Problem problem = conv ? describe_conv(fused, *conv, destination) : describe_matmul(fused, destination, transposed);
  if (conv && is_depthwise(*conv, fused.right.type)) return emit_depthwise(kernel, problem);
  problem.factors = Factors::of(fused.left.dtype(), kernel.machine());
  if (problem.factors.dot == Dot::bytes) note_choice<"product-bytes">();
  if (problem.factors.dot == Dot::shorts) note_choice<"product-shorts">();
  if (problem.factors.dot == Dot::bf16) note_choice<"product-bf16">();
  if (fused.producer) {
    const Problem depthwise = describe_conv(*fused.producer, *match<Conv>(fused.producer->call), nowhere());
    return emit_product(kernel, problem, &depthwise);
  }
  const std::string method = conv && !problem.factors.dot && !problem.is_exact ? try_winograd(kernel, problem) : "";
  return method.empty() ? emit_product(kernel, problem, nullptr) : method;
}

Expr flops_of(const FusedContraction& fused) {
  Expr depth = fused.left.shape().back();
  if (fused.call->op() == op_of<Conv>()) depth = product(std::span(fused.right.shape()).subspan(1));
  if (fused.call->op() == op_of<BlockMatMul>()) depth = depth * fused.right.shape()[1];
  return product(fused.type.shape) * depth * 2 + (fused.producer ? flops_of(*fused.producer) : 0);
}

}  // namespace isomorph
