// ONNX Runtime's convolutions that carry their last inputs from call to call.

#include "frontends/onnx/operators/microsoft_parts.h"
#include "frontends/onnx/operators/packed_sequences.h"
#include "ops/library/activations.h"
#include "ops/library/windows.h"

namespace isomorph {
namespace {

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
  const PackedSequences sequences(node.input(2), tokens);
  const Expr& count = sequences.count();
  const Value past = require_shape(node.input(4), {count, channels, history}, "initial_state");
  const Value samples = concat({reshape(move_axis(past, 1, 2), {count * history, channels}), x}, 0);

  // Where the samples of the `owners` at `positions` lie. Those before a sequence's start are in its state.
  const auto locate = [&](const Value& owners, const Value& positions) {
    const Value starts = take(sequences.starts(), owners, 0);
    const Value state_ends = unsqueeze((owners + 1) * integer(history), {1});
    const Value in_state = positions - starts + state_ends;
    const Value in_input = positions + integer(count * history);
    return select(less(positions, starts), in_state, in_input);
  };
  const Value weights = widened(require_shape(node.input(1), {channels, 1, taps}, "the weights"));
  const Value by_tap = transpose(squeeze(weights, {1}), {1, 0});
  const Value reach = iota(DType::i64, taps) * static_cast<double>(dilation) - integer(history);
  const Value positions = unsqueeze(iota(DType::i64, tokens), {1}) + reach;
  const Value windows = widened(take(samples, locate(sequences.owners(), positions), 0));
  const Value sums = squeeze(reduce(Combiner::sum, windows * by_tap, {1}), {1});
  const Value y = cast(x.dtype(), activated(node, plus_bias(sums, node.optional_input(3), 1)));

  const Value back = iota(DType::i64, history) - integer(history);
  const Value latest = sequences.ends() + back;
  const Value present = move_axis(take(samples, locate(iota(DType::i64, count), latest), 0), 1, 2);
  const std::int64_t room = captured_steps(node, node.optional_input(5));
  const Shape captured{count, room, channels};
  return {y, present,
          room > 0 ? reshape(sequences.leading(x, node.input(5), room), captured) : full(x.dtype(), captured, 0)};
}

void import_causal_convolutions(OnnxTable& onnx) {
  onnx.add("CausalConvWithState", Since{1}, causal_conv, "Not `state_window`, or what else only GPUs have.");
  onnx.add("VarlenCausalConvWithState", Since{1}, ragged_causal_conv, "Not `kernel_delta`.");
}

const bool registered = register_onnx(import_causal_convolutions, "com.microsoft");

}  // namespace
}  // namespace isomorph
