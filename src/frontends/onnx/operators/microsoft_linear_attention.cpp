// ONNX Runtime's linear attention, which carries a state of fixed size from token to token, and its gates.

#include "frontends/onnx/operators/attention_options.h"
#include "frontends/onnx/operators/microsoft_parts.h"
#include "frontends/onnx/operators/packed_sequences.h"
#include "ops/library/activations.h"
#include "ops/library/attention.h"
#include "ops/library/normalization.h"
#include "ops/primitives/state_scan.h"

namespace isomorph {
namespace {

Outputs import_linear_attention(const OnnxNode& node) {
  refuse_gpu_attributes(node, {"state_window"});
  check_update_rule(node, node.optional_input(4), node.optional_input(5));
  const std::int64_t query_heads = node.integer("q_num_heads");
  // Only their width tells how many heads the keys have.
  const auto width_of = [&](std::size_t position) {
    expect_rank(node.input(position).tensor_type(), 3, 3);
    return node.input(position).shape()[2];
  };
  const Expr depth = width_of(0) / query_heads;
  const Expr key_heads = width_of(1) / max(depth, 1);
  const Shape heads{query_heads, key_heads, node.integer("kv_num_heads")};
  const auto results = linear_attention(node.input(0), node.input(1), node.input(2), node.optional_input(3),
                                        node.optional_input(4), node.optional_input(5), heads, read_scale(node), false);
  return {results[0], results[1]};
}

/// `x` of [tokens..., rest...], as `shape`.
Value by_token(const Value& x, const Shape& tokens, const Shape& shape, std::string_view what) {
  expect_rank(x.tensor_type(), std::ssize(tokens) + 1);
  const Value fitted = require_shape(x, joined({tokens, tail(x.shape(), std::ssize(tokens))}), what);
  return cast(DType::f32, reshape(fitted, joined({{product(tokens)}, shape})));
}

/// The queries, keys and values of a GatedDeltaNet, whose leading axes are `tokens`.
ScanOperands delta_heads(const OnnxNode& node, const Shape& tokens) {
  const auto heads = [&](std::size_t position) {
    const Value x = node.input(position);
    return by_token(x, tokens, tail(x.shape(), std::min(std::ssize(tokens), x.rank())), "an input");
  };
  if (node.optional_input(1) || node.optional_input(2)) return {heads(0), heads(1), heads(2)};
  const Value packed = heads(0);
  const Shape state = node.input(6).shape();
  const Expr key_width = (packed.shape()[1] - state[1] * state[2]) / 2;
  require_that(key_width > 0 && key_width * 2 + state[1] * state[2] == packed.shape()[1],
               "{} columns do not split into queries, keys and values", {packed.shape()[1]});
  const auto piece = [&](const Expr& start, const Expr& count, const Expr& width) {
    return reshape(slice(packed, 1, start, max(count, 0)), {packed.shape()[0], max(count, 0) / max(width, 1), width});
  };
  return {piece(0, key_width, state[3]), piece(key_width, key_width, state[3]),
          piece(key_width * 2, state[1] * state[2], state[2])};
}

std::size_t gate_activation(const OnnxNode& node) {
  return node.choice("gate_activation", {"none", "softplus", "qwen", "sigmoid", "kda"});
}

bool has_bounded_gate(const OnnxNode& node) { return gate_activation(node) >= 3; }

/// The logarithm of what each step keeps, from the input `given` of [tokens, heads, key width or 1].
Value delta_decay(const OnnxNode& node, const Value& given) {
  const double lowest = node.real("gate_lower_bound", -5);
  const Value strengths = node.optional_input(7);
  const Value bias = node.optional_input(8);
  if (gate_activation(node) == 0 || !given) return given;
  const Expr& heads = given.shape()[1];
  const Value shifted = bias ? given + reshape(bias, {heads, missing_extent(bias.shape(), {heads})}) : given;
  const Value gain = strengths ? exp(reshape(strengths, {heads, 1})) : scalar(DType::f32, 1);
  return has_bounded_gate(node) ? sigmoid(gain * shifted) * lowest : -(gain * softplus(shifted));
}

/// Without cumulative lengths, the sequences are the rows of a batch, or equal shares for each of the states.
PackedSequences delta_sequences(const OnnxNode& node, const Shape& tokens) {
  if (const Value bounds = node.optional_input(3)) return {bounds, product(tokens)};
  if (tokens.size() == 2) return {tokens[0], tokens[1]};
  const Expr count = node.input(6).shape()[0];
  const Expr length = tokens[0] / max(count, 1);
  require_that(count * length == tokens[0], "{} tokens do not split evenly among {} states", {tokens[0], count});
  return {count, length};
}

Outputs gated_delta_net(const OnnxNode& node) {
  check_update_rule(node, node.optional_input(4), node.optional_input(5));
  const Value x = node.input(0);
  const std::int64_t own_axes = node.optional_input(1) ? 2 : 1;
  expect_rank(x.tensor_type(), own_axes + 1, own_axes + 2);
  const Shape tokens = part(x.shape(), 0, x.rank() - own_axes);
  const Value past = node.optional_input(6);
  if (past) expect_rank(past.tensor_type(), 4, 4);
  ScanOperands scan = delta_heads(node, tokens);
  expect_rank(scan.values.tensor_type(), 3, 3);
  const Expr heads = scan.values.shape()[1];
  if (node.flag("qk_l2_norm")) {
    const double epsilon = has_bounded_gate(node) ? 1e-6 : 1e-12;  // As in ONNX Runtime.
    for (Value* rows : {&scan.queries, &scan.keys})
      *rows = *rows * (1 / sqrt(reduce(Combiner::sum, *rows * *rows, {2}) + epsilon));
  }
  const Value decay = node.optional_input(4);
  const Expr decays = decay && decay.rank() > std::ssize(tokens) + 1 ? decay.shape().back() : 1;
  scan.decay = delta_decay(node, decay ? by_token(decay, tokens, {heads, decays}, "decay") : decay);
  const bool squashes = node.choice("beta_activation", {"none", "sigmoid"}) == 1;
  if (const Value rates = node.optional_input(5)) scan.rates = by_token(rates, tokens, {heads, 1}, "beta");
  if (scan.rates && squashes) scan.rates = sigmoid(scan.rates);
  if (past) scan.past = move_axis(past, 3, 2);

  const PackedSequences sequences = delta_sequences(node, tokens);
  scan.bounds = sequences.bounds();
  Value counts = node.optional_input(9);
  const Value is_active = node.optional_input(10);
  const std::int64_t room = captured_steps(node, counts);
  scan.keeps_updates = room > 0;

  const ScanResults results = scan_states(scan, read_scale(node));
  const Value y = cast(x.dtype(), reshape(results.outputs, joined({tokens, tail(results.outputs.shape(), 1)})));
  const Value present = move_axis(results.present, 2, 3);
  if (room == 0) return {y, present, full(DType::f32, {sequences.count(), 0}, 0)};
  if (is_active) counts = counts * cast(counts.dtype(), cast(DType::boolean, reshape(is_active, {})));
  const Value factors = scan.decay ? exp(scan.decay) : full(DType::f32, {product(tokens), heads}, 1);
  Values steps;
  for (const Value& rows : {factors, scan.keys, results.updates})
    steps.push_back(sequences.leading(rows, counts, room));
  return {y, present, concat(steps, 1)};
}

// Gates

Outputs linear_attention_gate(const OnnxNode& node) {
  const Value x = node.input(0);
  expect_rank(x.tensor_type(), 1);
  const Value strengths = require_shape(node.input(2), {x.shape().back()}, "decay_scale");
  const Value decay = cast(x.dtype(), softplus(plus_bias(widened(x), node.input(1), -1)) * strengths);
  if (!node.optional_input(3) && !node.has_output(1)) return decay;
  return {decay, sigmoid(require_shape(node.input(3), x.shape(), "the input b"))};
}

Value gated_rms_norm(const OnnxNode& node) {
  const Value x = node.input(0);
  const Value scale = node.input(1);
  expect_rank(x.tensor_type(), 1);
  expect_rank(scale.tensor_type(), 1, 1);
  const Expr& width = scale.shape()[0];
  require_that(width > 0 && x.shape().back() % width == 0, "rows of {} do not split into groups of {}",
               {x.shape().back(), width});
  const Shape groups = joined({with(x.shape(), x.rank() - 1, x.shape().back() / max(width, 1)), {width}});
  const Value gate = widened(reshape(require_shape(node.input(2), x.shape(), "the gate"), groups));
  const Value normalized = rms_norm(widened(reshape(x, groups)), scale, -1, node.real("epsilon", 1e-5F))[0];
  const bool is_plain = node.choice("activation", {"silu", "swish", "sigmoid"}) == 2;
  return cast(x.dtype(), reshape(normalized * (is_plain ? sigmoid(gate) : swish(gate, 1)), x.shape()));
}

void import_operators(OnnxTable& onnx) {
  onnx.add("LinearAttention", Since{1}, import_linear_attention, "Not `state_window`.");
  onnx.add("GatedDeltaNet", Since{1}, gated_delta_net);
  onnx.add("LinearAttentionGate", Since{1}, linear_attention_gate);
  onnx.add("GatedRMSNorm", Since{1}, gated_rms_norm);
}

const bool registered = register_onnx(import_operators, "com.microsoft");

}  // namespace
}  // namespace isomorph
