// Layers that carry a state of fixed size along a sequence.

#include <cmath>

#include "frontends/onnx/node.h"
#include "ops/broadcast.h"
#include "ops/control.h"
#include "ops/library/attention.h"
#include "ops/primitives/check.h"
#include "ops/primitives/contraction.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/window.h"

namespace isomorph {
namespace {

using Values = std::vector<Value>;

Outputs causal_conv(const OnnxNode& node, std::int64_t dilation) {
  const Value x = node.input(0);
  expect_rank(x.tensor_type(), 3, 3);
  expect_rank(node.input(1).tensor_type(), 3, 3);
  const Extents sizes = node.constant_shape(1);
  const Window window{{sizes[2]}, {1}, {dilation}, {0}, {0}};
  window.validate(1);
  const Expr& length = x.shape()[2];
  const Shape state = with(x.shape(), 2, window.span(0) - 1);
  const Value past =
      node.optional_input(3) ? require_shape(node.input(3), state, "past_state") : full(x.dtype(), state, 0);
  const Value samples = concat({past, x}, 2);
  require_that(x.shape()[1] == sizes[0] && sizes[1] == Expr(1), "the weights must have shape [{}, 1, taps]",
               {x.shape()[1]});

  Value result =
      emit(Conv{{1}, {dilation}, {0}, {length}, sizes[0]},
           {widened(require_shape(samples, with(samples.shape(), 1, sizes[0]), "the input")), widened(node.input(1))});
  if (node.optional_input(2)) result = result + along_axis(widened(node.input(2)), 1, 3);
  result = cast(x.dtype(), result);
  if (node.choice("activation", {"none", "silu", "swish"}) != 0) result = widened(result) * sigmoid(widened(result));
  return {cast(x.dtype(), result), slice(samples, 2, length, state[2])};
}

/// An input of LinearAttention as [positions, batch, heads, width, 1], with each head given `repeats` times.
Value columns_by_time(const OnnxNode& node, std::size_t input, std::int64_t heads, std::int64_t repeats = 1) {
  const Value x = node.input(input);
  expect_rank(x.tensor_type(), 3, 3);
  const Value fitted = require_shape(x, with(node.input(0).shape(), 2, x.shape()[2]), "an input");
  const Value split = cast(DType::f32, split_heads(fitted, heads));
  return unsqueeze(move_axis(repeats == 1 ? split : emit(Repeat{{1, repeats, 1, 1}}, {split}), 2, 0), {4});
}

Outputs linear_attention(const OnnxNode& node) {
  const std::int64_t query_heads = node.integer("q_num_heads");
  const std::int64_t key_heads = node.integer("kv_num_heads");
  const std::int64_t value_heads = node.opset() >= 29 ? node.integer("v_num_heads", 0) : 0;
  const std::int64_t heads = value_heads != 0 ? value_heads : key_heads;
  if (key_heads < 1 || heads < 1 || heads % key_heads != 0 || (value_heads != 0 && query_heads != key_heads)) {
    invalid("v_num_heads must be 0, or a multiple of kv_num_heads and q_num_heads, which must then be equal");
  }
  const std::size_t rule = node.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const bool gated = rule < 2;
  const bool delta = rule % 2 == 0;
  if (gated != static_cast<bool>(node.optional_input(4)) || delta != static_cast<bool>(node.optional_input(5))) {
    invalid("decay must be given just for the gated rules, and beta just for the delta rules");
  }
  node.ignore("chunk_size");

  const auto row = [](const Value& column) { return move_axis(column, -1, -2); };
  const Value queries = row(columns_by_time(node, 0, query_heads, heads / key_heads));
  const Value keys = columns_by_time(node, 1, key_heads, heads / key_heads);
  const Value values = row(columns_by_time(node, 2, heads));
  const Value decay = gated ? exp(columns_by_time(node, 4, heads)) : Value();
  const Value rates = delta ? move_axis(columns_by_time(node, 5, 1), 3, 2) : Value();
  const Shape shape = with(tail(keys.shape(), 1), 3, values.shape()[4]);
  const Value past = node.optional_input(3) ? require_shape(node.input(3), shape, "past_state")
                                            : full(node.input(0).dtype(), shape, 0);

  const bool keeps_states = node.has_output(2);
  const auto step = [&](const Expr& time, const Values& carried) {
    const Value key = row_of(keys, time);
    Value state = gated ? carried[0] * row_of(decay, time) : carried[0];
    Value update = row_of(values, time);
    if (delta) update = row_of(rates, time) * (update - matmul(row(key), state));
    state = require_shape(state + key * update, shape, "the state");
    Trip trip{{state}, {grouped_matmul(row_of(queries, time), state)}};
    if (keeps_states) trip.collected.push_back(cast(past.dtype(), state));
    return trip;
  };
  const LoopResults results = loop({keys.shape()[0], {}, {cast(DType::f32, past)}, keeps_states ? 2U : 1U, step});

  const double scale = node.real("scale", 0);
  const Value factor = scale != 0 ? scalar(DType::f32, scale) : 1.0 / sqrt(dimension(DType::f32, shape[2]));
  const Value output = merge_heads(move_axis(squeeze(results.stacked(0), {3}), 0, 2)) * factor;
  return {cast(node.input(0).dtype(), output), cast(past.dtype(), results.carried[0]),
          keeps_states ? move_axis(results.stacked(1), 0, 1) : Value()};
}

Value log_add_exp(const Value& a, const Value& b) {
  // The difference of equal infinities would be NaN.
  const Value gap = select(equal(a, b), scalar(a.dtype(), 0), abs(a - b));
  return max(a, b) + apply(Op::log1p, {exp(-gap)});
}

Value log_cumulative_sum_exp(const OnnxNode& node) {
  const std::int64_t axis = node.integer("axis", 0);
  const Value x = move_axis(widened(node.input(0)), axis, 0);
  const auto step = [&](const Expr& position, const Values& carried) {
    const Value total = log_add_exp(carried[0], row_of(x, position));
    return Trip{{total}, {total}};
  };
  const Value totals = loop({x.shape()[0], {}, {full(x.dtype(), tail(x.shape(), 1), -HUGE_VAL)}, 1, step}).stacked(0);
  return cast(node.input(0).dtype(), move_axis(totals, 0, axis));
}

void import_state_space(OnnxTable& onnx) {
  onnx.add("CausalConvWithState", Since{27}, [](const OnnxNode& node) { return causal_conv(node, 1); });
  onnx.add("CausalConvWithState", Since{29},
           [](const OnnxNode& node) { return causal_conv(node, node.integer("dilation", 1)); });
  onnx.add("LinearAttention", Since{27}, linear_attention);
  onnx.add("LogCumSumExp", Since{29}, log_cumulative_sum_exp);
}

const bool registered = register_onnx(import_state_space);

}  // namespace
}  // namespace isomorph
