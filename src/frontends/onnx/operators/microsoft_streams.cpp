// ONNX Runtime's operators for models that keep several residual streams, or branches, and their gates.

#include "frontends/onnx/operators/microsoft_parts.h"
#include "ops/library/maths.h"
#include "ops/library/normalization.h"

namespace isomorph {
namespace {

/// For a step whose rounding the operator's text asks for.
Value rounded(const OnnxNode& node, const Value& y) { return widened(explicit_cast(node.input(0).dtype(), y)); }

Value normalized(const OnnxNode& node, const Value& x, const Value& scale) {
  return rms_norm(x, scale, -1, node.real("epsilon", 1e-5))[0];
}

/// The first input, as [..., branches, width].
Value streams_of(const OnnxNode& node) {
  const Value x = widened(node.input(0));
  const std::int64_t branches = node.integer("num_branches", 0);
  if (branches < 0) invalid("num_branches is negative");
  expect_rank(x.tensor_type(), branches == 0 ? 2 : 1);
  if (branches == 0) return x;
  return reshape(x, joined({part(x.shape(), 0, x.rank() - 1), {branches, x.shape().back() / branches}}));
}

Value like_streams(const OnnxNode& node, const Value& y) { return reshape(like_input(node, y), node.input(0).shape()); }

/// From one gate for each branch, or for each of its elements.
Value gates_for(const Value& streams, const Value& gates) {
  expect_rank(gates.tensor_type(), streams.rank() - 1, streams.rank());
  const Shape outer = part(streams.shape(), 0, streams.rank() - 2);
  const Shape inner = tail(gates.shape(), std::ssize(outer));
  const Expr& branches = streams.shape().end()[-2];
  const Shape each{branches, missing_extent(inner, {branches})};
  const Value fitted = require_shape(gates, joined({outer, inner}), "the gates");
  return broadcast_to(reshape(widened(fitted), joined({outer, each})), streams.shape());
}

Value normalize_branches(const OnnxNode& node) {
  const Value x = streams_of(node);
  Value scale = scalar(x.dtype(), 1);
  if (const Value given = node.optional_input(1)) {
    const Expr& width = x.shape().back();
    scale =
        broadcast_to(reshape(given, {missing_extent(given.shape(), {width}), width}), tail(x.shape(), x.rank() - 2));
  }
  return like_streams(node, normalized(node, x, scale));
}

Value mix_before(const OnnxNode& node) {
  const Value x = streams_of(node);
  return like_input(node,
                    reduce_away(Combiner::sum, x * gates_for(x, node.input(1)), -2) * node.real("reduction_scale", 1));
}

Value mix_after(const OnnxNode& node) {
  Value x = streams_of(node);
  const Shape shape = x.shape();
  const std::int64_t last = x.rank() - 1;
  if (const Value given = node.optional_input(3)) {
    const Value mix = widened(require_shape(given, with(shape, last, shape[last - 1]), "stream_mix"));
    const Value sources = unsqueeze(x, {-2});
    x = reduce_away(Combiner::sum, unsqueeze(mix, {-1}) * sources, -3);
  }
  const Value block = require_shape(node.input(1), joined({part(shape, 0, last - 1), {shape[last]}}), "block_output");
  const Value gates = gates_for(x, node.input(2));
  return like_streams(node, x + gates * unsqueeze(widened(block), {-2}));
}

Value scaled_silu(const OnnxNode& node) {
  const double alpha = node.real("alpha", 1);
  const Value x = widened(node.input(0));
  const Value scale = node.optional_input(1) ? cast(x.dtype(), reshape(node.input(1), {})) : scalar(x.dtype(), alpha);
  const Value scaled = rounded(node, x * scale);
  return like_input(node, scaled * rounded(node, sigmoid(scaled)));
}

Value gated_add(const OnnxNode& node) {
  const Value x = widened(node.input(0));
  expect_rank(x.tensor_type(), 1);
  Value gate = widened(node.input(2));
  if (const Value weights = node.optional_input(3))
    gate = rounded(node, sigmoid(rounded(node, matmul(gate, widened(weights)))));
  gate = require_shape(gate, with(x.shape(), x.rank() - 1, 1), "the gate");
  return like_input(node, x + rounded(node, widened(require_shape(node.input(1), x.shape(), "Y")) * gate));
}

Outputs engram_gate(const OnnxNode& node) {
  expect_rank(node.input(0).tensor_type(), 4, 4);
  const Shape shape = node.input(0).shape();
  const auto scaled_by = [&](const Value& x, std::size_t scale) {
    const Value fitted = widened(require_shape(x, shape, "the query"));
    return normalized(node, fitted, require_shape(node.input(scale), tail(shape, 2), "a scale"));
  };
  const Value keys = scaled_by(node.input(0), 3);
  const Value sums = reduce(Combiner::sum, keys * scaled_by(node.input(1), 4), {3});
  const Value match = sums / sqrt(dimension(sums.dtype(), shape[3]));
  const Value size = sqrt(max(abs(match), 1e-6));
  const Value gate = sigmoid(sign(match) * size);
  const Value values = require_shape(node.input(2), {shape[0], shape[1], shape[3]}, "the value");
  const Value gated = like_input(node, gate * unsqueeze(widened(values), {2}));
  node.optional_input(5);
  return {gated, node.has_output(1) ? like_input(node, scaled_by(gated, 5)) : Value()};
}

void import_streams(OnnxTable& onnx) {
  onnx.add("BranchwiseRMSNorm", Since{1}, normalize_branches);
  onnx.add("HyperConnectionPreMix", Since{1}, mix_before);
  onnx.add("HyperConnectionPostMix", Since{1}, mix_after);
  onnx.add("ScaledSiLU", Since{1}, scaled_silu);
  onnx.add("GatedAdd", Since{1}, gated_add);
  onnx.add("EngramGate", Since{1}, engram_gate);
}

const bool registered = register_onnx(import_streams, "com.microsoft");

}  // namespace
}  // namespace isomorph
