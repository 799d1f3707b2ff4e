// ONNX Runtime's layers that carry a state of fixed size from token to token, and their gates.

#include "frontends/onnx/operators/attention_options.h"
#include "ops/library/activations.h"
#include "ops/library/attention.h"
#include "ops/library/normalization.h"
#include "ops/library/parts.h"
#include "ops/library/windows.h"
#include "ops/primitives/state_scan.h"

namespace isomorph {
namespace {

void refuse_gpu_attributes(const OnnxNode& node, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (node.integer(name, 0) != 0) unsupported(fmt::format("{} is only for GPUs", name));
  }
}

// Sequences that lie end to end

/// Where each sequence of `tokens` in all starts and ends.
class Sequences {
 public:
  Sequences(const Value& given, const Expr& tokens) : bounds_(cast(DType::i64, given)), tokens_(tokens) {
    expect_rank(given.tensor_type(), 1, 1);
    require_that(given.shape()[0] > 0, "the cumulative lengths are empty");
    const Value lengths = ends() - starts();
    const Expr shortest = read_integer(reduce(Combiner::min, min(lengths, 0), {0}));
    const Expr first = read_integer(slice(bounds_, 0, 0, 1));
    const Expr last = read_integer(slice(bounds_, 0, count(), 1));
    require_that(first == 0 && shortest >= 0 && last == tokens,
                 "the cumulative lengths go from {} to {}, but must rise from 0 to the {} tokens",
                 {first, last, tokens});
  }

  const Value& bounds() const { return bounds_; }
  Expr count() const { return max(bounds_.shape()[0] - 1, 0); }
  // Columns, with a row for each sequence.
  Value starts() const { return unsqueeze(slice(bounds_, 0, 0, count()), {1}); }
  Value ends() const { return unsqueeze(slice(bounds_, 0, 1, count()), {1}); }

  /// The number of each token's sequence.
  Value owners() const {
    const Value last_tokens = ends();
    const Value is_over = less_equal(last_tokens, iota(DType::i64, tokens_));
    return squeeze(reduce(Combiner::sum, cast(DType::i64, is_over), {0}), {0});
  }

  /// The first `counts` of each sequence's `rows`, and zeros up to `room`: [sequences, room * width].
  Value leading(const Value& rows, const Value& counts, std::int64_t room) const {
    const Expr width = product(tail(rows.shape(), 1));
    const Value first = starts();
    const Value positions = first + iota(DType::i64, room);
    const Value wanted = first + unsqueeze(cast(DType::i64, require_shape(counts, {count()}, "capture_count")), {1});
    const Value is_taken = less(positions, min(wanted, ends()));
    const Value sources = select(is_taken, positions, dimension(DType::i64, tokens_));
    const Value then_zeros = with_extent(reshape(rows, {tokens_, width}), 0, tokens_ + 1);
    return reshape(take(then_zeros, sources, 0), {count(), width * room});
  }

 private:
  Value bounds_;
  Expr tokens_;
};

/// How many steps of each sequence are given back for a caller to replay. `counts` must be given just if any are.
std::int64_t captured_steps(const OnnxNode& node, const Value& counts) {
  const std::int64_t room = node.integer("state_update_capacity", 0);
  if (room < 0 || room > 8) invalid(fmt::format("state_update_capacity is {}, not from 0 to 8", room));
  if ((room > 0) != static_cast<bool>(counts)) invalid("capture_count must be given just with state_update_capacity");
  return room;
}

// Convolutions

Value activated(const OnnxNode& node, const Value& x) {
  return node.choice("activation", {"none", "silu", "swish"}) != 0 ? swish(x, 1) : x;
}

Outputs causal_conv(const OnnxNode& node) {
  refuse_gpu_attributes(
      node, {"state_window", "state_update_capacity", "state_length", "input_channel_offset", "input_channels"});
  if (node.integer("ndim", 1) != 1 || node.integer("state_channels_last", -1) != -1)
    unsupported("ndim must be 1, and state_channels_last is only for GPUs");
  const bool is_last = node.flag("channels_last");
  const Shape shape = node.input(0).shape();
  const auto channels_first = [&](const Value& x) {
    if (!x || !is_last) return x;
    expect_rank(x.tensor_type(), 3);
    return move_axis(reshape(x, {x.shape()[0], x.shape()[1], product(tail(x.shape(), 2))}), 2, 1);
  };
  const auto as_given = [&](const Value& x) {
    return is_last ? reshape(move_axis(x, 1, 2), with(shape, 1, x.shape()[2])) : x;
  };
  const Value x = channels_first(node.input(0));
  const auto [y, state] = causal_convolution(x, node.input(1), node.optional_input(2),
                                             channels_first(node.optional_input(3)), node.integer("dilation", 1));
  return {as_given(activated(node, y)), as_given(state)};
}

Outputs ragged_causal_conv(const OnnxNode& node) {
  if (node.optional_input(6) || node.optional_input(7)) unsupported("kernel_delta is only for GPUs");
  for (const char* name : {"delta_offset", "group_size"}) node.ignore(name);
  const Value x = node.input(0);
  expect_rank(x.tensor_type(), 2, 2);
  expect_rank(node.input(1).tensor_type(), 3, 3);
  const Expr& tokens = x.shape()[0];
  const Expr& channels = x.shape()[1];
  const Expr taps = node.input(1).shape()[2];
  const std::int64_t dilation = node.integer("dilation", 1);
  require_that(taps > 0 && boolean(dilation > 0), "the taps and the dilation must be positive");
  const Expr history = max(taps - 1, 0) * dilation;
  const Sequences sequences(node.input(2), tokens);
  const Expr count = sequences.count();
  const Value past = require_shape(node.input(4), {count, channels, history}, "initial_state");
  const Value samples = concat({reshape(move_axis(past, 1, 2), {count * history, channels}), x}, 0);

  // Where the samples of the `owners` at `positions` lie. Those before a sequence's start are in its state.
  const auto locate = [&](const Value& owners, const Value& positions) {
    const Value starts = take(sequences.starts(), owners, 0);
    const Value state_ends = unsqueeze((owners + 1) * dimension(DType::i64, history), {1});
    const Value in_state = positions - starts + state_ends;
    const Value in_input = positions + dimension(DType::i64, count * history);
    return select(less(positions, starts), in_state, in_input);
  };
  const Value weights = widened(require_shape(node.input(1), {channels, 1, taps}, "the weights"));
  const Value by_tap = transpose(squeeze(weights, {1}), {1, 0});
  const Value reach = iota(DType::i64, taps) * static_cast<double>(dilation) - dimension(DType::i64, history);
  const Value positions = unsqueeze(iota(DType::i64, tokens), {1}) + reach;
  const Value windows = widened(take(samples, locate(sequences.owners(), positions), 0));
  const Value sums = squeeze(reduce(Combiner::sum, windows * by_tap, {1}), {1});
  const Value y = cast(x.dtype(), activated(node, plus_bias(sums, node.optional_input(3), 1)));

  const Value back = iota(DType::i64, history) - dimension(DType::i64, history);
  const Value latest = sequences.ends() + back;
  const Value present = move_axis(take(samples, locate(iota(DType::i64, count), latest), 0), 1, 2);
  const std::int64_t room = captured_steps(node, node.optional_input(5));
  const Shape captured{count, room, channels};
  return {y, present,
          room > 0 ? reshape(sequences.leading(x, node.input(5), room), captured) : full(x.dtype(), captured, 0)};
}

// Linear attention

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

  scan.bounds = node.optional_input(3);
  if (!scan.bounds) {
    const Expr batch = tokens.size() == 2 ? tokens[0] : node.input(6).shape()[0];
    const Expr length = tokens.size() == 2 ? tokens[1] : tokens[0] / max(batch, 1);
    const Value numbers = iota(DType::i64, batch + 1);
    scan.bounds = numbers * dimension(DType::i64, length);
  }
  const Sequences sequences(scan.bounds, product(tokens));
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

void import_states(OnnxTable& onnx) {
  onnx.add("CausalConvWithState", Since{1}, causal_conv, "Not `state_window`, or what else only GPUs have.");
  onnx.add("VarlenCausalConvWithState", Since{1}, ragged_causal_conv, "Not `kernel_delta`.");
  onnx.add("LinearAttention", Since{1}, import_linear_attention, "Not `state_window`.");
  onnx.add("GatedDeltaNet", Since{1}, gated_delta_net);
  onnx.add("LinearAttentionGate", Since{1}, linear_attention_gate);
  onnx.add("GatedRMSNorm", Since{1}, gated_rms_norm);
}

const bool registered = register_onnx(import_states, "com.microsoft");

}  // namespace
}  // namespace isomorph
