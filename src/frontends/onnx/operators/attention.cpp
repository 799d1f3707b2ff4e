// Attention over all positions, with its embeddings and caches.

#include <cmath>

#include "frontends/onnx/node.h"
#include "frontends/onnx/operators/strict_indices.h"
#include "ops/broadcast.h"
#include "ops/library/attention.h"
#include "ops/library/nn.h"
#include "ops/primitives/check.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/reduce.h"

namespace isomorph {
namespace {

std::optional<double> scale_of(const OnnxNode& node) {
  return node.has("scale") ? std::optional(node.real("scale")) : std::nullopt;
}

/// The sign cancels in `cap * tanh(x / cap)`.
double cap_of(const OnnxNode& node) { return std::abs(node.real("softcap", 0)); }

Value with_heads(const OnnxNode& node, const Value& x, std::string_view heads) {
  expect_rank(x.tensor_type(), 3, 4);
  if (x.rank() == 3) return split_heads(x, node.integer(heads));
  const Expr& found = x.shape()[1];
  const std::int64_t stated = node.integer(heads, 0);
  if (stated != 0) require_that(found == stated, "an input has {} heads, but the attribute says {}", {found, stated});
  return x;
}

/// Notes which keys each query may see for their positions alone.
void restrict_keys(const OnnxNode& node, AttentionParts& parts) {
  const Shape& shape = parts.queries.shape();
  const auto limit_to = [&](const Value& limit) { parts.limit = parts.limit ? min(parts.limit, limit) : limit; };
  Value first = dimension(DType::i64, node.optional_input(4) ? node.input(4).shape()[2] : 0);
  if (node.optional_input(6)) {
    if (node.optional_input(4)) invalid("nonpad_kv_seqlen cannot be given with a past");
    limit_to(reshape(checked_below(node.input(6), parts.keys.shape()[2] + 1), {shape[0], 1, 1, 1}));
    first = parts.limit - dimension(DType::i64, shape[2]);
  }
  const Value queries = first + unsqueeze(iota(DType::i64, shape[2]), {1});
  const auto window = [&](std::string_view side) {
    const std::int64_t size = node.opset() >= 25 ? node.integer(side, -1) : -1;
    if (size < -1) invalid("a window's size must be -1 or more");
    return size < 0 ? Value() : dimension(DType::i64, std::min<std::int64_t>(size, Attention::no_limit));
  };
  if (const Value before = window("left_window_size")) parts.first = queries - before;
  if (const Value after = window("right_window_size")) limit_to(queries + after + 1);
  if (node.flag("is_causal")) limit_to(queries + 1);
}

/// What the mask adds to the scores; empty if there is none.
Value mask_of(const OnnxNode& node, DType dtype, const Expr& keys) {
  Value bias = node.optional_input(3);
  if (!bias) return {};
  const Value never = scalar(dtype, -HUGE_VAL);
  expect_rank(bias.tensor_type(), 0, 4);
  bias = bias.dtype() == DType::boolean ? select(bias, scalar(dtype, 0), never) : cast(dtype, bias);
  if (bias.rank() == 0) return reshape(bias, {1});
  if (node.opset() < 24) return bias;
  // From opset 24 on, a short mask hides the keys beyond it, and so one of length 1 does not broadcast.
  require_that(bias.shape().back() <= keys, "the mask covers {} keys, but there are {}", {bias.shape().back(), keys});
  return with_extent(bias, bias.rank() - 1, keys, never);
}

/// The result, and the scores after each stage. Each is stored, and rounded to the type that the model names.
std::pair<Value, std::array<Value, 4>> attend_in_stages(const OnnxNode& node, const AttentionParts& parts, Value bias) {
  const Value scores = attention_scores(parts.queries, parts.keys, scale_of(node));
  const double cap = cap_of(node);
  const Value capped = cap > 0 ? tanh(scores / cap) * cap : scores;
  const Value keys = iota(DType::i64, scores.shape()[3]);
  const auto hide_unless = [&](const Value& visible) {
    bias = select(visible, bias ? bias : scalar(scores.dtype(), 0), scalar(scores.dtype(), -HUGE_VAL));
  };
  if (parts.first) hide_unless(less_equal(parts.first, keys));
  if (parts.limit) hide_unless(less(keys, parts.limit));
  const Value biased = bias ? require_shape(capped + bias, scores.shape(), "the masked scores") : capped;
  Value weights =
      cast(parts.values.dtype(), softmax(cast(node.dtype("softmax_precision", scores.dtype()), biased), {3}));
  if (bias) {
    const Value blind = equal(reduce(Combiner::max, bias, {bias.rank() - 1}), -HUGE_VAL);
    weights = select(blind, scalar(weights.dtype(), 0), weights);
  }
  return {grouped_matmul(weights, parts.values), {scores, capped, biased, weights}};
}

Outputs attention(const OnnxNode& node) {
  // A query that may see no key attends to nothing.
  AttentionParts parts{.queries = with_heads(node, node.input(0), "q_num_heads"),
                       .keys = with_heads(node, node.input(1), "kv_num_heads"),
                       .values = with_heads(node, node.input(2), "kv_num_heads"),
                       .blind = Blind::masked};
  if (node.optional_input(4) || node.optional_input(5)) {
    parts.keys = concat({node.input(4), parts.keys}, 2);
    parts.values = concat({node.input(5), parts.values}, 2);
  }
  const DType dtype = parts.queries.dtype();
  const Value mask = mask_of(node, dtype, parts.keys.shape()[2]);
  restrict_keys(node, parts);
  const std::int64_t shown = node.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) invalid("qk_matmul_output_mode must be 0, 1, 2 or 3");
  const auto like_input = [&](const Value& x) { return cast(dtype, node.input(0).rank() == 3 ? merge_heads(x) : x); };

  const bool is_single =
      dtype == DType::f32 && parts.values.dtype() == dtype && node.dtype("softmax_precision", dtype) == dtype;
  if (!is_single || node.has_output(3)) {
    const auto [result, stages] = attend_in_stages(node, parts, mask);
    return {like_input(result), parts.keys, parts.values, cast(dtype, stages[shown])};
  }
  scale_scores(parts, scale_of(node));
  cap_scores(parts, cap_of(node));
  if (mask) parts.steps.push_back({Op::add, {{}, mask}});
  return {like_input(attend(parts)), parts.keys, parts.values};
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
    const Value rows = node.optional_input(3) ? take_rows(cache, node.input(3)) : cache;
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
    starts = circular ? checked_not_negative(starts) : checked_below(starts, room - length + 1);
  }
  const Value size = dimension(DType::i64, room);
  const Value offsets = along_axis(iota(DType::i64, room), axis, past.rank()) - starts;
  const Value sources = apply(Op::remainder, {apply(Op::remainder, {offsets, size}) + size, size});
  const Value spread = take_along(with_extent(update, axis, room), broadcast_to(sources, past.shape()), axis);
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
