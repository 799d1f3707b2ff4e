// Attention over all positions, with its embeddings and caches.

#include <cmath>

#include "onnx/node.h"
#include "ops/attention.h"
#include "ops/broadcast.h"
#include "ops/check.h"
#include "ops/dims.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/nn.h"
#include "ops/reduce.h"

namespace isomorph {
namespace {

std::optional<double> scale_of(const OnnxNode& node) {
  return node.has("scale") ? std::optional(node.real("scale")) : std::nullopt;
}

Value with_heads(const OnnxNode& node, const Value& x, std::string_view heads) {
  expect_rank(x.tensor_type(), 3, 4);
  if (x.rank() == 3) return split_heads(x, node.integer(heads));
  const Expr& found = x.shape()[1];
  const std::int64_t stated = node.integer(heads, 0);
  if (stated != 0) require_that(found == stated, "an input has {} heads, but the attribute says {}", {found, stated});
  return x;
}

/// Which keys each query may see for their positions alone; empty if all.
Value visible_keys(const OnnxNode& node, const Shape& scores) {
  const Value keys = iota(DType::i64, scores[3]);
  Value visible;
  const auto restrict = [&](const Value& condition) { visible = visible ? visible & condition : condition; };

  Value first = dimension(DType::i64, node.optional_input(4) ? node.input(4).shape()[2] : 0);
  if (node.optional_input(6)) {
    if (node.optional_input(4)) invalid("nonpad_kv_seqlen cannot be given with a past");
    const Value lengths = reshape(node.input(6), {scores[0], 1, 1, 1});
    restrict(less(keys, lengths));
    first = lengths - dimension(DType::i64, scores[2]);
  }
  const Value queries = first + unsqueeze(iota(DType::i64, scores[2]), {1});
  const std::int64_t before = node.opset() >= 25 ? node.integer("left_window_size", -1) : -1;
  const std::int64_t after = node.opset() >= 25 ? node.integer("right_window_size", -1) : -1;
  if (before < -1 || after < -1) invalid("a window's size must be -1 or more");
  if (before >= 0) restrict(less_equal(queries - keys, dimension(DType::i64, before)));
  if (after >= 0) restrict(less_equal(keys - queries, dimension(DType::i64, after)));
  if (node.flag("is_causal")) restrict(less_equal(keys, queries));
  return visible;
}

/// What is added to the scores; empty if nothing.
Value attention_bias(const OnnxNode& node, const Value& scores) {
  const Value zero = scalar(scores.dtype(), 0);
  const Value never = scalar(scores.dtype(), -HUGE_VAL);
  Value bias = node.optional_input(3);
  if (bias) {
    expect_rank(bias.tensor_type(), 1, 4);
    bias = bias.dtype() == DType::boolean ? select(bias, zero, never) : cast(scores.dtype(), bias);
    // A short mask hides the keys beyond it.
    const Expr missing = scores.shape()[3] - bias.shape().back();
    require_that(missing >= 0, "the mask covers {} keys, but there are {}", {bias.shape().back(), scores.shape()[3]});
    const Index none(bias.rank(), 0);
    if (!missing.is(0)) bias = pad(bias, none, with(none, bias.rank() - 1, missing), PadMode::constant, never);
  }
  const Value visible = visible_keys(node, scores.shape());
  return visible ? select(visible, bias ? bias : zero, never) : bias;
}

Outputs attention(const OnnxNode& node) {
  const Value queries = with_heads(node, node.input(0), "q_num_heads");
  Value keys = with_heads(node, node.input(1), "kv_num_heads");
  Value values = with_heads(node, node.input(2), "kv_num_heads");
  if (node.optional_input(4) || node.optional_input(5)) {
    keys = concat({node.input(4), keys}, 2);
    values = concat({node.input(5), values}, 2);
  }
  const Value scores = attention_scores(queries, keys, scale_of(node));
  const double cap = node.real("softcap", 0);
  const Value capped = cap > 0 ? tanh(scores / cap) * cap : scores;
  const Value bias = attention_bias(node, scores);
  const Value biased = bias ? require_shape(capped + bias, scores.shape(), "the masked scores") : capped;
  Value weights = cast(values.dtype(), softmax(cast(node.dtype("softmax_precision", scores.dtype()), biased), {3}));
  if (bias) {
    // A query that may see no key attends to nothing.
    const Value blind = equal(reduce(Combiner::max, bias, {bias.rank() - 1}), -HUGE_VAL);
    weights = select(blind, scalar(weights.dtype(), 0), weights);
  }
  const Value result = cast(queries.dtype(), grouped_matmul(weights, values));

  const std::array stages{scores, capped, biased, weights};
  const std::int64_t shown = node.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(stages)) invalid("qk_matmul_output_mode must be 0, 1, 2 or 3");
  return {node.input(0).rank() == 3 ? merge_heads(result) : result, keys, values, cast(queries.dtype(), stages[shown])};
}

Value flex_attention(const OnnxNode& node) {
  const auto modified = [&](std::string_view attribute, const Value& x) {
    if (!node.has(attribute)) return x;
    const std::vector<Value> results = node.import_graph(node.graph(attribute), {x});
    if (results.size() != 1) invalid("a modifier must give one tensor");
    return require_shape(results[0], x.shape(), attribute);
  };
  const Value scores = attention_scores(node.input(0), node.input(1), scale_of(node));
  const DType precision = node.dtype("softmax_precision", accumulator_of(scores.dtype()));
  const Value weights =
      modified("prob_mod", softmax(cast(precision, modified("score_mod", cast(precision, scores))), {3}));
  return cast(node.input(2).dtype(), grouped_matmul(weights, cast(precision, node.input(2))));
}

Value rotary_embedding(const OnnxNode& node) {
  const Value x = with_heads(node, node.input(0), "num_heads");
  const std::int64_t stated = node.integer("rotary_embedding_dim", 0);
  const Expr pairs = (stated != 0 ? stated : x.shape()[3]) / 2;
  const auto angles = [&](const Value& cache) {
    const Value rows = node.optional_input(3) ? take(cache, node.input(3), 0) : cache;
    expect_rank(rows.tensor_type(), 3, 3);
    return unsqueeze(require_shape(rows, {rows.shape()[0], x.shape()[2], pairs}, "the cosines or sines"), {1});
  };
  const Value result = rotate_pairs(x, angles(node.input(1)), angles(node.input(2)), node.flag("interleaved"));
  return node.input(0).rank() == 3 ? merge_heads(result) : result;
}

Value tensor_scatter(const OnnxNode& node) {
  const Value past = node.input(0);
  const std::int64_t axis = normalize_axis(node.integer("axis", -2), past.rank());
  const bool circular = node.choice("mode", {"linear", "circular"}) == 1;
  if (axis == 0) invalid("the first axis is the batch, and cannot be the sequence");
  expect_rank(node.input(1).tensor_type(), past.rank(), past.rank());
  const Expr room = past.shape()[axis];
  const Expr length = node.input(1).shape()[axis];
  require_that(length <= room, "an update of length {} does not fit a cache of {}", {length, room});
  const Value update = require_shape(node.input(1), with(past.shape(), axis, length), "the update");

  Value starts = scalar(DType::i64, 0);
  if (node.optional_input(2)) {
    starts = along_axis(require_shape(node.input(2), {past.shape()[0]}, "write_indices"), 0, past.rank());
    // Faults at a start from which the update would not fit.
    if (!circular) starts = take(iota(DType::i64, room - length + 1), starts, 0);
  }
  const Value size = dimension(DType::i64, room);
  const Value offsets = along_axis(iota(DType::i64, room), axis, past.rank()) - starts;
  const Value sources = apply(Op::remainder, {apply(Op::remainder, {offsets, size}) + size, size});
  const Index none(past.rank(), 0);
  const Value spread =
      take_along(pad(update, none, with(none, axis, room - length)), broadcast_to(sources, past.shape()), axis);
  return select(less(sources, dimension(DType::i64, length)), spread, past);
}

void import_attention(OnnxTable& onnx) {
  onnx.add("Attention", Since{23}, attention);
  onnx.add("RotaryEmbedding", Since{23}, rotary_embedding);
  onnx.add("TensorScatter", Since{24}, tensor_scatter);
}

void import_previews(OnnxTable& onnx) { onnx.add("FlexAttention", Since{1}, flex_attention); }

const bool registered = register_onnx(import_attention) && register_onnx(import_previews, "ai.onnx.preview");

}  // namespace
}  // namespace isomorph
