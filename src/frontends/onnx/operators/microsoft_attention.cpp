// The attention operators of ONNX Runtime's own domain.

#include "frontends/onnx/operators/shared.h"
#include "ops/library/attention.h"
#include "ops/library/indexing.h"
#include "ops/library/parts.h"
#include "ops/primitives/append.h"

namespace isomorph {
namespace {

/// A scale of 0 means the usual one.
void scale_scores(const OnnxNode& node, AttentionParts& parts) {
  const double scale = node.real("scale", 0);
  scale_scores(parts, scale != 0 ? std::optional(scale) : std::nullopt);
}

void add_to_scores(AttentionParts& parts, const Value& bias) {
  if (bias) parts.steps.push_back({Op::add, {{}, bias}});
}

Value integer(const Expr& value) { return dimension(DType::i64, value); }

void refuse_input(const OnnxNode& node, std::size_t position, std::string_view name) {
  if (node.optional_input(position)) unsupported(fmt::format("the input {} is not supported", name));
}

/// Which keys a mask keeps, as [batch, 1, rows or 1, keys].
Value kept_keys(const Value& mask, const Expr& batch, const Expr& keys) {
  expect_rank(mask.tensor_type(), 1, 3);
  if (mask.rank() > 1) return less(0, unsqueeze(mask, mask.rank() == 2 ? Axes{1, 2} : Axes{1}));
  // It holds where each sequence ends. Then may come where each starts, or offsets that only GPU kernels need.
  const Expr& count = mask.shape()[0];
  require_that(count == batch || count == batch * 2 || count == batch * 3 + 2,
               "a mask of {} positions does not fit a batch of {}", {count, batch});
  const auto positions = [&](const Expr& first) {
    return along_axis(cast(DType::i64, slice(mask, 0, first, batch)), 0, 4);
  };
  const Value key = iota(DType::i64, keys);
  const Value has_starts = integer(select(count == batch * 2, 1, 0));
  const Value has_started = less_equal(positions(count - batch) * has_starts, key);
  return less(key, positions(0)) & has_started;
}

/// What Attention and MultiHeadAttention share. `past` counts the keys that precede the first query.
Value attend_masked(const OnnxNode& node, AttentionParts parts, const Value& mask, const Value& bias,
                    const Expr& past) {
  const Shape& shape = parts.queries.shape();
  const Expr& keys = parts.keys.shape()[2];
  const double filter = node.real("mask_filter_value", -10000);
  Value kept = mask ? kept_keys(mask, shape[0], keys) : Value();
  if (node.flag("unidirectional")) {
    // The last query sees every key, even where there are more new keys than queries.
    const Value seen = unsqueeze(iota(DType::i64, shape[2]), {1}) + 1;
    const Value is_last = equal(seen, integer(shape[2]));
    parts.limit = select(is_last, integer(keys), seen + integer(past));
    // At the lowest filter, later keys weigh as much as masked ones, which shows in a row that is fully masked.
    if (mask && filter <= std::numeric_limits<float>::lowest()) {
      kept = kept & less(iota(DType::i64, keys), std::exchange(parts.limit, {}));
    }
  }
  scale_scores(node, parts);
  if (mask) add_to_scores(parts, select(kept, scalar(DType::f32, 0), scalar(DType::f32, filter)));
  add_to_scores(parts, bias);
  return merge_heads(cast(parts.queries.dtype(), attend(parts)));
}

Outputs attention(const OnnxNode& node) {
  node.ignore("rotary_embedding_dim");
  refuse_input(node, 6, "past_sequence_length");
  const Value product = matmul(node.input(0), node.input(1));
  const Value bias = node.optional_input(2);
  return attend_packed(node, bias ? product + bias : product, node.optional_input(3), node.optional_input(4),
                       node.optional_input(5));
}

Outputs multi_head_attention(const OnnxNode& node) {
  if (node.has_output(3)) unsupported("the output qk is not supported");
  refuse_input(node, 8, "past_sequence_length");
  refuse_input(node, 9, "cache_indirection");
  if (!node.optional_input(1) || node.input(1).rank() == 5)
    unsupported("packed queries, keys and values are not supported");
  const Value bias = node.optional_input(3);
  Expr used = 0;
  const auto heads_of = [&](std::size_t position) {
    const Value x = node.input(position);
    expect_rank(x.tensor_type(), 3, position == 0 ? 3 : 4);
    // Keys and values that come in heads are a cache, which has had its bias.
    if (x.rank() == 4) return x;
    const Expr start = std::exchange(used, used + x.shape()[2]);
    return split_heads(bias ? x + slice(bias, 0, start, x.shape()[2]) : x, node.integer("num_heads"));
  };
  AttentionParts parts{heads_of(0), heads_of(1), heads_of(2)};
  if (bias) {
    const Expr width = parts.queries.shape()[3] + parts.keys.shape()[3] + parts.values.shape()[3];
    require_shape(bias, {parts.queries.shape()[1] * width}, "the bias");
  }
  Expr past = 0;
  if (node.optional_input(6) || node.optional_input(7)) {
    parts.keys = concat({node.input(6), parts.keys}, 2);
    parts.values = concat({node.input(7), parts.values}, 2);
    past = node.input(6).shape()[2];
  }
  return {attend_masked(node, parts, node.optional_input(4), node.optional_input(5), past), parts.keys, parts.values};
}

Value rotary_embedding(const OnnxNode& node) {
  if (node.flag("is_packed_batching")) unsupported("is_packed_batching is not supported");
  node.ignore("scale");
  const Value input = node.input(0);
  expect_rank(input.tensor_type(), 3, 4);
  expect_rank(node.input(2).tensor_type(), 2, 2);
  const std::int64_t turned = node.integer("rotary_embedding_dim", 0);
  if (turned % 2 != 0) invalid("rotary_embedding_dim is odd");
  const Expr pairs = turned != 0 ? turned / 2 : node.input(2).shape()[1];
  const std::int64_t heads = node.integer("num_heads", 0);
  Value x = input;
  if (const Shape& sizes = input.shape(); input.rank() == 3) {
    // Without a count of heads, each is as wide as the tables turn.
    x = heads != 0 || turned != 0
            ? split_heads(input, heads)
            : move_axis(reshape(input, {sizes[0], sizes[1], sizes[2] / (2 * pairs), 2 * pairs}), 2, 1);
  }
  Value positions = cast(DType::i64, node.input(1));
  if (positions.rank() < 2) {
    const Value offset = reshape(positions, {1, 1});
    positions = offset + iota(DType::i64, x.shape()[2]);
  }
  expect_rank(positions.tensor_type(), 2, 2);
  positions = require_shape(positions, {positions.shape()[0], x.shape()[2]}, "position_ids");
  const auto table = [&](std::size_t position) { return slice(node.input(position), 1, 0, pairs); };
  const Value cosines = table(2);
  const Value result = rotate_at(x, positions, cosines, table(3), node.flag("interleaved"));
  return input.rank() == 3 ? merge_heads(result) : result;
}

AttentionParts grouped_heads(const OnnxNode& node) {
  const std::int64_t heads = node.integer("num_heads");
  const std::int64_t groups = node.integer("kv_num_heads");
  if (node.optional_input(1) || node.optional_input(2)) {
    return {split_heads(node.input(0), heads), split_heads(node.input(1), groups), split_heads(node.input(2), groups)};
  }
  const Value all = split_heads(node.input(0), *(Expr(heads) + 2 * Expr(groups)).as_integer());
  return {slice(all, 1, 0, heads), slice(all, 1, heads, groups), slice(all, 1, heads + groups, groups)};
}

void refuse_other_forms(const OnnxNode& node) {
  node.choice("k_quant_type", {"NONE"});
  node.choice("v_quant_type", {"NONE"});
  if (node.integer("kv_cache_bit_width", 0) != 0 || node.optional_input(12) || node.optional_input(13))
    unsupported("a quantised cache is not supported");
  if (node.flag("sliding_window_cache") || node.integer("qk_output", 0) != 0)
    unsupported("sliding_window_cache and qk_output are not supported");
  refuse_input(node, 14, "q_norm_weight");
  refuse_input(node, 15, "k_norm_weight");
  for (const char* name : {"qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"}) node.ignore(name);
  refuse_input(node, 16, "query_seqlens");
}

/// The [batch, rows] positions that `ids` gives. A first prompt counts on from the very first of them.
Value given_positions(const Value& ids, const Expr& batch, const Expr& rows, const Value& is_later) {
  expect_rank(ids.tensor_type(), 2, 2);
  const Value used = slice(require_shape(ids, with(ids.shape(), 0, batch), "position_ids"), 1, 0, rows);
  const Value places = reshape(iota(DType::i64, batch * rows), {batch, rows}) * is_later;
  const Value listed = take(reshape(cast(DType::i64, used), {batch * rows}), places, 0);
  const Value steps = iota(DType::i64, rows);
  return listed + steps * (1.0 - is_later);
}

Outputs group_query_attention(const OnnxNode& node) {
  refuse_other_forms(node);
  AttentionParts parts = grouped_heads(node);
  const Expr batch = parts.queries.shape()[0];
  const Expr rows = parts.queries.shape()[2];
  const Expr total = read_integer(node.input(6));
  const bool has_past = node.optional_input(3) || node.optional_input(4);
  if (has_past) expect_rank(node.input(3).tensor_type(), 4, 4);
  const Expr past = has_past ? node.input(3).shape()[2] : 0;
  require_that(rows <= total, "total_sequence_length is {}, but there are {} new tokens", {total, rows});

  // The first prompt is padded at its end. Later tokens end where their sequence does.
  const Expr length = max(past, total);
  const Value ends = checked_below(reshape(node.input(5), {batch, 1}), length) + 1;
  const Value is_later = integer(select(rows == total, 0, 1));
  const Value unchecked = (ends - integer(rows)) * is_later;
  const Value starts = take_rows(iota(DType::i64, min(past, length - rows) + 1), unchecked);
  const Value positions = starts + iota(DType::i64, rows);

  const bool interleaved = node.flag("rotary_interleaved");
  const Value given = node.optional_input(9);
  if (node.flag("do_rotary")) {
    const Value turns = given ? given_positions(given, batch, rows, is_later) : positions;
    for (Value* x : {&parts.queries, &parts.keys}) *x = rotate_at(*x, turns, node.input(7), node.input(8), interleaved);
  }
  for (const auto& [position, x] : {std::pair(3, &parts.keys), std::pair(4, &parts.values)}) {
    *x = require_shape(*x, with(with(x->shape(), 0, batch), 2, rows), "the new keys or values");
    const Shape shape = with(x->shape(), 2, past);
    const Value earlier =
        has_past ? require_shape(node.input(position), shape, "the past") : full(x->dtype(), shape, 0);
    *x = emit(Append{2, length, false}, {earlier, *x, starts});
  }

  const Value own_end = unsqueeze(positions + 1, {1, 3});
  const bool is_causal = node.flag("causal", true);
  parts.limit = is_causal ? min(own_end, unsqueeze(ends, {2, 3})) : unsqueeze(ends, {2, 3});
  if (const std::int64_t window = node.integer("local_window_size", -1); window >= 0) {
    if (!is_causal) invalid("local_window_size needs causal attention");
    parts.first = own_end - integer(window);
  }
  scale_scores(node, parts);
  cap_scores(parts, node.real("softcap", 0));
  if (const Value bias = node.optional_input(10)) {
    expect_rank(bias.tensor_type(), 4, 4);
    require_that(total <= bias.shape()[3], "attention_bias covers {} of {} keys", {bias.shape()[3], total});
    add_to_scores(parts, with_extent(bias, 3, length));
  }
  if (node.integer("smooth_softmax", -1) == 1) parts.sink = scalar(DType::f32, 0);
  if (const Value sink = node.optional_input(11)) parts.sink = along_axis(sink, 1, 4);
  parts.blind = Blind::masked;
  return {merge_heads(cast(parts.queries.dtype(), attend(parts))), parts.keys, parts.values};
}

void import_attention(OnnxTable& onnx) {
  onnx.add("Attention", Since{1}, attention, "Not `do_rotary`, `past_present_share_buffer` or a mask of rank 4.");
  onnx.add("MultiHeadAttention", Since{1}, multi_head_attention,
           "Not packed inputs, `past_sequence_length`, `cache_indirection` or the output `qk`.");
  onnx.add("GroupQueryAttention", Since{1}, group_query_attention,
           "Not a quantised cache, `sliding_window_cache`, norm weights, `query_seqlens`, `qk_output`, or fewer new "
           "keys than queries.");
  onnx.add("RotaryEmbedding", Since{1}, rotary_embedding,
           "Not `is_packed_batching`. `scale` has no effect, as in ONNX Runtime.");
}

const bool registered = register_onnx(import_attention, "com.microsoft");

}  // namespace

Outputs attend_packed(const OnnxNode& node, const Value& packed, const Value& mask, const Value& past,
                      const Value& bias) {
  if (node.flag("do_rotary") || node.flag("past_present_share_buffer")) {
    unsupported("do_rotary and past_present_share_buffer are not supported");
  }
  expect_rank(packed.tensor_type(), 3, 3);
  const Expr& width = packed.shape()[2];
  const Shape widths = node.has("qkv_hidden_sizes") ? shape_of(node.integers("qkv_hidden_sizes")) : Shape(3, width / 3);
  if (widths.size() != 3) invalid("qkv_hidden_sizes must have three entries");
  require_that(widths[0] + widths[1] + widths[2] == width, "{} columns do not split into queries, keys and values",
               {width});
  const auto heads = [&](const Expr& start, const Expr& count) {
    return split_heads(slice(packed, 2, start, count), node.integer("num_heads"));
  };
  AttentionParts parts{heads(0, widths[0]), heads(widths[0], widths[1]), heads(widths[0] + widths[1], widths[2])};
  const auto both = [&] { return concat({unsqueeze(parts.keys, {0}), unsqueeze(parts.values, {0})}, 0); };
  Value present = past || node.has_output(1) ? both() : Value();
  if (past) {
    present = concat({past, present}, 3);
    parts.keys = squeeze(slice(present, 0, 0, 1), {0});
    parts.values = squeeze(slice(present, 0, 1, 1), {0});
  }
  const Value checked_mask = mask && mask.rank() == 1 ? checked_not_negative(mask) : mask;
  return {attend_masked(node, parts, checked_mask, bias, past ? past.shape()[3] : 0), present};
}

}  // namespace isomorph
