// The attention operators of ONNX Runtime's own domain, but for those whose heads come in groups.

#include "frontends/onnx/operators/attention_options.h"
#include "frontends/onnx/operators/microsoft_parts.h"
#include "frontends/onnx/operators/shared.h"
#include "ops/library/attention.h"
#include "ops/library/indexing.h"

namespace isomorph {
namespace {

void add_to_scores(AttentionParts& parts, const Value& bias) {
  if (bias) parts.steps.push_back({Op::add, {{}, bias}});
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
AttentionParts masked(const OnnxNode& node, AttentionParts parts, const Value& mask, const Value& bias,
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
  scale_scores(parts, read_scale(node));
  if (mask) add_to_scores(parts, select(kept, scalar(DType::f32, 0), scalar(DType::f32, filter)));
  add_to_scores(parts, bias);
  return parts;
}

Value attend_merged(const AttentionParts& parts) { return merge_heads(cast(parts.queries.dtype(), attend(parts))); }

Outputs attention(const OnnxNode& node) {
  node.ignore("rotary_embedding_dim");
  if (node.optional_input(6)) unsupported("the input past_sequence_length is not supported");
  const Value product = matmul(node.input(0), node.input(1));
  const Value bias = node.optional_input(2);
  return attend_packed(node, bias ? product + bias : product, node.optional_input(3), node.optional_input(4),
                       node.optional_input(5));
}

/// The first `past` rows of each beam's `cache` come from the beams that `origins` [batch, beams, positions] names.
Value follow_beams(const Value& cache, const Value& origins, const Expr& past) {
  expect_rank(origins.tensor_type(), 3, 3);
  const Shape& shape = cache.shape();
  const Expr beams = origins.shape()[1];
  const Value listed = reshape(slice(origins, 2, 0, past), {shape[0], past});
  const Value own = unsqueeze(iota(DType::i64, shape[0]), {1});
  const Value size = integer(max(beams, 1));
  const Value first = own / size * size;
  const Value earlier = first + checked_below(listed * cast(listed.dtype(), less(1, size)), beams);
  const Value sources = concat({earlier, broadcast_to(own, {shape[0], shape[2] - past})}, 1);
  return take_along(cache, broadcast_to(unsqueeze(sources, {1, 3}), shape), 0);
}

/// Where MultiHeadAttention and its form for decoders have their optional inputs.
struct MultiHeadInputs {
  std::size_t bias;
  std::size_t mask;  ///< Then come the scores' bias, the past keys and values, and the past's length.
  std::size_t beams = 9;
};

Outputs multi_head_attention(const OnnxNode& node, const MultiHeadInputs& places) {
  if (!node.optional_input(1)) unsupported("packed queries, keys and values are not supported");
  if (node.input(1).rank() == 5) bad_shape("the keys have rank 5, but packed keys and values are not supported");
  const Value bias = node.optional_input(places.bias);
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
  const std::size_t first_cache = places.mask + 2;
  const std::optional<Expr> filled = node.optional_size(first_cache + 2);
  const Value origins = node.optional_input(places.beams);
  Values present{parts.keys, parts.values};
  Expr past = 0;
  if (node.optional_input(first_cache) || node.optional_input(first_cache + 1)) {
    for (const std::size_t side : {0U, 1U}) {
      const Value cache = node.input(first_cache + side);
      Value& seen = side == 0 ? parts.keys : parts.values;
      expect_rank(cache.tensor_type(), 4, 4);
      const Expr& room = cache.shape()[2];
      past = filled ? max(*filled, 0) : room;
      if (!filled) {
        present[side] = seen = concat({cache, seen}, 2);
        continue;
      }
      // The present is the same buffer as the past, with the new rows written into it.
      const Expr rows = seen.shape()[2];
      require_that(0 <= *filled && past + rows <= room,
                   "past_sequence_length is {}, so {} new rows do not fit a cache of {}", {*filled, rows, room});
      const Value rest = slice(cache, 2, past + rows, max(room - past - rows, 0));
      present[side] = relabel(concat({slice(cache, 2, 0, past), seen, rest}, 2), cache.shape());
      seen = slice(present[side], 2, 0, past + rows);
      // The beams of a prompt have not parted yet.
      if (origins) seen = follow_beams(seen, origins, select(rows == 1, past, 0));
    }
  }
  parts = masked(node, parts, node.optional_input(places.mask), node.optional_input(places.mask + 1), past);
  Values results{attend_merged(parts), present[0], present[1]};
  if (node.has_output(3))
    results.push_back(like_input(node, stored_scores(parts, std::numeric_limits<float>::lowest())));
  return results;
}

Outputs decoder_attention(const OnnxNode& node) {
  if (node.optional_input(5) && (!node.flag("past_present_share_buffer") || !node.optional_input(7)))
    invalid("a past needs past_present_share_buffer and past_sequence_length");
  for (const char* name : {"past_present_share_buffer", "output_qk"}) node.ignore(name);
  return multi_head_attention(node, {.bias = 10, .mask = 3});
}

void import_attention(OnnxTable& onnx) {
  onnx.add("Attention", Since{1}, attention, "Not `do_rotary`, `past_present_share_buffer` or a mask of rank 4.");
  onnx.add(
      "MultiHeadAttention", Since{1},
      [](const OnnxNode& node) { return multi_head_attention(node, {.bias = 3, .mask = 4}); }, "Not packed inputs.");
  onnx.add("DecoderMaskedMultiHeadAttention", Since{1}, decoder_attention, "Not packed inputs.");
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
  return {attend_merged(masked(node, parts, checked_mask, bias, past ? past.shape()[3] : 0)), present};
}

}  // namespace isomorph
