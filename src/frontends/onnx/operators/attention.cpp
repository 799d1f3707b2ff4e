// Attention, with its embeddings and caches.

#include "ops/library/attention.h"

#include "frontends/onnx/operators/attention_options.h"
#include "ops/library/activations.h"
#include "ops/library/indexing.h"
#include "ops/library/parts.h"

namespace isomorph {
namespace {

Value with_heads(const OnnxNode& node, const Value& x, std::string_view heads) {
  expect_rank(x.tensor_type(), 3, 4);
  if (x.rank() == 3) return split_heads(x, node.integer(heads));
  const Expr& found = x.shape()[1];
  const std::int64_t stated = node.integer(heads, 0);
  if (stated != 0) require_that(found == stated, "an input has {} heads, but the attribute says {}", {found, stated});
  return x;
}

Value mask_of(const OnnxNode& node, DType dtype, const Expr& keys) {
  const Value mask = node.optional_input(3);
  if (!mask || mask.rank() == 0 || node.opset() < 24) return mask;
  // From opset 24 on, a short mask hides the keys beyond it, and so one of length 1 does not broadcast.
  const Value bias = mask_as_bias(mask, dtype);
  require_that(bias.shape().back() <= keys, "the mask covers {} keys, but there are {}", {bias.shape().back(), keys});
  return with_extent(bias, bias.rank() - 1, keys, scalar(dtype, -HUGE_VAL));
}

Outputs attention(const OnnxNode& node) {
  const Value queries = with_heads(node, node.input(0), "q_num_heads");
  Value keys = with_heads(node, node.input(1), "kv_num_heads");
  Value values = with_heads(node, node.input(2), "kv_num_heads");
  const bool has_past = node.optional_input(4) || node.optional_input(5);
  if (has_past) {
    if (node.optional_input(6)) invalid("nonpad_kv_seqlen cannot be given with a past");
    keys = concat({node.input(4), keys}, 2);
    values = concat({node.input(5), values}, 2);
  }
  const DType dtype = queries.dtype();
  AttentionOptions options{.mask = mask_of(node, dtype, keys.shape()[2]),
                           .lengths = node.optional_input(6),
                           .past = has_past ? node.input(4).shape()[2] : 0,
                           .causal = node.flag("is_causal"),
                           .scale = node.optional_real("scale"),
                           .cap = std::abs(node.real("softcap", 0)),  // Its sign cancels.
                           .precision = node.optional_dtype("softmax_precision")};
  if (node.opset() >= 25)
    options.window = {node.integer("left_window_size", -1), node.integer("right_window_size", -1)};
  const std::int64_t shown = node.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) invalid("qk_matmul_output_mode must be 0, 1, 2 or 3");
  const auto like_input = [&](const Value& x) { return cast(dtype, node.input(0).rank() == 3 ? merge_heads(x) : x); };
  if (!node.has_output(3)) return {like_input(dot_product_attention(queries, keys, values, options)), keys, values};
  const auto stages = attention_stages(queries, keys, values, options);
  return {like_input(stages[0]), keys, values, cast(dtype, stages[1 + shown])};
}

Value flex_attention(const OnnxNode& node) {
  const auto modified = [&](std::string_view attribute, const Value& x) {
    if (!node.has(attribute)) return x;
    const std::vector<Value> results = node.import_graph(node.graph(attribute), {x});
    if (results.size() != 1) invalid("a modifier must give one tensor");
    return require_shape(results[0], x.shape(), attribute);
  };
  const Value scores = attention_scores(node.input(0), node.input(1), node.optional_real("scale"));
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
  const Value cosines = angles(node.input(1));
  const Value result = rotate_pairs(x, cosines, angles(node.input(2)), node.flag("interleaved"));
  return node.input(0).rank() == 3 ? merge_heads(result) : result;
}

Outputs import_linear_attention(const OnnxNode& node) {
  const std::int64_t query_heads = node.integer("q_num_heads");
  const std::int64_t key_heads = node.integer("kv_num_heads");
  const std::int64_t value_heads = node.opset() >= 29 ? node.integer("v_num_heads", 0) : 0;
  if (value_heads != 0 && query_heads != key_heads) invalid("with v_num_heads, q_num_heads must equal kv_num_heads");
  const Value decay = node.optional_input(4);
  const Value rates = node.optional_input(5);
  check_update_rule(node, decay, rates);
  return linear_attention(node.input(0), node.input(1), node.input(2), node.optional_input(3), decay, rates,
                          {query_heads, key_heads, value_heads != 0 ? value_heads : key_heads}, read_scale(node),
                          node.has_output(2));
}

void import_attention(OnnxTable& onnx) {
  onnx.add("Attention", Since{23}, attention);
  onnx.add("LinearAttention", Since{27}, import_linear_attention);
  onnx.add("RotaryEmbedding", Since{23}, rotary_embedding);
  onnx.add("TensorScatter", Since{24}, [](const OnnxNode& node) {
    return write_cache(node.input(0), node.input(1), node.optional_input(2), node.integer("axis", -2),
                       node.choice("mode", {"linear", "circular"}) == 1);
  });
}

void import_previews(OnnxTable& onnx) { onnx.add("FlexAttention", Since{1}, flex_attention); }

const bool registered = register_onnx(import_attention) && register_onnx(import_previews, "ai.onnx.preview");

}  // namespace
}  // namespace isomorph
