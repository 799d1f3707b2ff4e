// GroupQueryAttention, with its caches of keys and values.

#include "frontends/onnx/operators/attention_options.h"
#include "frontends/onnx/operators/microsoft_parts.h"
#include "ops/control.h"
#include "ops/library/activations.h"
#include "ops/library/attention.h"
#include "ops/library/indexing.h"
#include "ops/library/normalization.h"
#include "ops/primitives/append.h"
#include "ops/primitives/quantized.h"

namespace isomorph {
namespace {

/// The [batch, rows] positions that `ids` gives. A first prompt counts on from the very first of them.
Value given_positions(const Value& ids, const Expr& batch, const Expr& rows, const Value& is_later) {
  expect_rank(ids.tensor_type(), 2, 2);
  const Value used = slice(require_shape(ids, with(ids.shape(), 0, batch), "position_ids"), 1, 0, rows);
  const Value places = reshape(iota(DType::i64, batch * rows), {batch, rows}) * is_later;
  const Value listed = take(reshape(cast(DType::i64, used), {batch * rows}), places, 0);
  const Value steps = iota(DType::i64, rows);
  return listed + steps * (1.0 - is_later);
}

/// How a cache holds keys or values: as they are, or as symmetric codes. Two of 4 bits share a byte, with 8 for zero.
class CacheFormat {
 public:
  CacheFormat(const OnnxNode& node, std::string_view attribute, const Value& scale, const Shape& rows)
      : bits_(node.integer("kv_cache_bit_width", 0)) {
    const std::size_t mode = node.choice(attribute, {"NONE", "PER_TENSOR", "PER_CHANNEL"});
    if (mode == 0) return;
    if (bits_ == 0) bits_ = 8;
    if (!scale || (bits_ != 4 && bits_ != 8)) invalid("a quantised cache needs scales, and a bit width of 4 or 8");
    scale_ = reshape(scale, mode == 1 ? Shape{} : Shape{rows[1], 1, rows[3]});
  }

  Value encode(const Value& x) const {
    if (!scale_) return x;
    const Value steps = widened(x) * select(equal(scale_, 0), scalar(DType::f32, 1), 1 / scale_);
    if (bits_ == 8) return quantize(DType::i8, steps, {});
    const Value codes = quantize(DType::u8, min(steps, 7), scalar(DType::u8, 8));
    const Value pairs = reshape(codes, joined({with(x.shape(), 3, x.shape()[3] / 2), {2}}));
    const Value low = entry(pairs, 4, 0);
    return low + entry(pairs, 4, 1) * 16;
  }

  Value decode(const Value& held) const {
    if (!scale_) return held;
    return (bits_ == 8 ? cast(DType::f32, held) : cast(DType::f32, unpack_fields(held, 4)) - 8) * scale_;
  }

 private:
  std::int64_t bits_;
  Value scale_;
};

class GroupedAttention {
 public:
  explicit GroupedAttention(const OnnxNode& node) : node_(node) {
    if (scores_stage_ < 0 || scores_stage_ > 2) invalid(fmt::format("qk_output is {}, not 0, 1 or 2", scores_stage_));
    if (scores_stage_ != 0 && slides_) unsupported("qk_output is not supported with sliding_window_cache");
    if (window_ >= 0 && !is_causal_) invalid("local_window_size needs causal attention");
    if (slides_ && (window_ < 1 || !has_past_)) invalid("sliding_window_cache needs local_window_size and a past");
    if (has_past_) {
      expect_rank(node.input(3).tensor_type(), 4, 4);
      past_ = node.input(3).shape()[2];
    }
    locate_rows();
    normalize();
    rotate();
    for (const std::size_t side : {0U, 1U}) {
      const Value& x = side == 0 ? parts_.keys : parts_.values;
      const Shape shape = with(with(x.shape(), 0, batch_), 2, added_);
      formats_.emplace_back(node, side == 0 ? "k_quant_type" : "v_quant_type", node.optional_input(12 + side), shape);
      fresh_.push_back(formats_[side].encode(require_shape(x, shape, "the new keys or values")));
      earlier(side);  // Checked outside any branch, so that a state learns its sizes.
    }
  }

  Values results() const {
    if (!slides_) return attend_in_place(max(past_, total_));
    // A cache that is shorter than the window, as a new state's is, grows to fit it.
    const Expr length = max(past_, min(total_, window_));
    if (counts_) return attend_and_evict(length);
    const Block growing = make_block([&] { return attend_in_place(length); });
    const Block evicting = make_block([&] { return attend_and_evict(length); });
    return branch(dimension(DType::boolean, select(total_ <= max(past_, window_), 1, 0)), growing, evicting);
  }

 private:
  /// The first prompt is padded at its end. Later tokens end where their sequence does, unless they are counted.
  void locate_rows() {
    if (counts_ && (!is_causal_ || !has_past_)) invalid("query_seqlens needs causal attention and a past");
    if (!counts_ || !slides_)
      require_that(rows_ <= total_, "total_sequence_length is {}, but there are {} new tokens", {total_, rows_});
    const Expr length = max(past_, total_);
    ends_ = checked_below(reshape(node_.input(5), {batch_, 1}), length) + 1;
    is_later_ = integer(counts_ ? 1 : select(rows_ == total_, 0, 1));
    const Value count = counts_ ? checked_below(reshape(counts_, {batch_, 1}), rows_ + 1) : integer(rows_);
    const Expr latest = slides_ ? length : min(past_, length - rows_);
    starts_ = checked_below((ends_ - count) * is_later_, latest + 1);
    positions_ = starts_ + iota(DType::i64, rows_);
    const Expr may_borrow = boolean(!slides_ && !counts_) && total_ <= past_;
    require_that(added_ == rows_ || (added_ == 0 && may_borrow),
                 "there are {} new keys for {} queries, with {} in the past and {} in all",
                 {added_, rows_, past_, total_});
  }

  void normalize() {
    const double epsilon = node_.real("qk_norm_epsilon", 1e-6F);
    const double of_queries = node_.real("q_norm_epsilon", epsilon);
    const double of_keys = node_.real("k_norm_epsilon", epsilon);
    if (!node_.optional_input(14) && !node_.optional_input(15)) return;
    parts_.queries = rms_norm(parts_.queries, node_.input(14), 3, of_queries)[0];
    parts_.keys = rms_norm(parts_.keys, node_.input(15), 3, of_keys)[0];
  }

  void rotate() {
    const bool interleaved = node_.flag("rotary_interleaved");
    const Value given = node_.optional_input(9);
    if (!node_.flag("do_rotary")) return;
    Value turns = given ? given_positions(given, batch_, rows_, is_later_) : positions_;
    // Padding may lie beyond the tables.
    if (counts_) turns = turns * cast(DType::i64, less(positions_, ends_));
    for (Value* x : {&parts_.queries, &parts_.keys})
      *x = rotate_at(*x, slice(turns, 1, 0, x->shape()[2]), node_.input(7), node_.input(8), interleaved);
  }

  /// Of the keys if `side` is 0, else of the values.
  Value earlier(std::size_t side) const {
    const Shape shape = with(fresh_[side].shape(), 2, past_);
    return has_past_ ? require_shape(node_.input(3 + side), shape, "the past") : full(fresh_[side].dtype(), shape, 0);
  }

  /// The caches, with the new rows from `starts` on.
  Values appended(const Value& starts, const Expr& length) const {
    Values caches;
    for (const std::size_t side : {0U, 1U})
      caches.push_back(emit(Append{2, length, false}, {earlier(side), fresh_[side], starts}));
    return caches;
  }

  Values attend_in_place(const Expr& length) const {
    Value kept = slides_ ? checked_below(starts_, past_ + 1) : starts_;
    if (!added_.same_as(rows_)) kept = select(equal(integer(added_), 0), ends_, kept);
    const Values caches = appended(kept, length);
    // A cache that is borrowed from another layer is read where it lies.
    const AttentionParts parts = parts_for(added_.is(0) ? Values{earlier(0), earlier(1)} : caches, {});
    Values results{result_of(parts), caches[0], caches[1]};
    if (scores_stage_ != 0) results.push_back(like_input(node_, slice(scores_of(parts), 3, 0, total_)));
    return results;
  }

  /// How many of the `seen` positions a sliding cache has let go. When full, it keeps only the window.
  Value evicted(const Value& seen) const {
    const Expr capacity = max(past_, window_);
    const Value stride = integer(capacity - window_ + 1);
    const Value excess = max(seen - integer(capacity), 0);
    return (excess + stride - 1) / stride * stride;
  }

  Values attend_and_evict(const Expr& length) const {
    const Value gone = evicted(starts_);
    const Expr staged = past_ + rows_;
    const Values caches = appended(checked_below(starts_ - gone, past_ + 1), staged);
    Values results{result_of(parts_for(caches, gone))};
    const Value shift = evicted(ends_) - gone;
    const Value shifted = shift + iota(DType::i64, length);
    const Value sources = unsqueeze(min(shifted, integer(staged - 1)), {1, 3});
    for (const Value& cache : caches)
      results.push_back(take_along(cache, broadcast_to(sources, with(cache.shape(), 2, length)), 2));
    return results;
  }

  /// The first `gone` positions, if any, are no longer in the caches.
  AttentionParts parts_for(const Values& caches, const Value& gone) const {
    AttentionParts parts{parts_.queries, formats_[0].decode(caches[0]), formats_[1].decode(caches[1])};
    const Value own_end = unsqueeze((gone ? positions_ - gone : positions_) + 1, {1, 3});
    const Value end = unsqueeze(gone ? ends_ - gone : ends_, {2, 3});
    parts.limit = is_causal_ ? min(own_end, end) : end;
    if (window_ >= 0) parts.first = own_end - integer(window_);
    scale_scores(parts, read_scale(node_));
    cap_scores(parts, node_.real("softcap", 0));
    if (const Value bias = node_.optional_input(10))
      parts.steps.push_back({Op::add, {{}, bias_for(bias, caches[0].shape()[2], gone)}});
    if (node_.integer("smooth_softmax", -1) == 1) parts.sink = scalar(DType::f32, 0);
    if (const Value sink = node_.optional_input(11)) parts.sink = along_axis(sink, 1, 4);
    parts.blind = Blind::masked;
    return parts;
  }

  Value result_of(const AttentionParts& parts) const { return merge_heads(like_input(node_, attend(parts))); }

  /// Before or after the softmax. Either way, a key that is not seen has 0.
  Value scores_of(const AttentionParts& parts) const {
    if (scores_stage_ == 1) return stored_scores(parts, 0);
    const Value scores = stored_scores(parts, -HUGE_VAL);
    const Expr& keys = scores.shape()[3];
    const Value sink = parts.sink ? widened(parts.sink) : scalar(DType::f32, -HUGE_VAL);
    const Value all = concat({scores, broadcast_to(sink, with(scores.shape(), 3, 1))}, 3);
    const Value weights = slice(softmax(all, {3}), 3, 0, keys);
    return select(equal(scores, -HUGE_VAL), scalar(DType::f32, 0), weights);
  }

  Value bias_for(const Value& bias, const Expr& keys, const Value& gone) const {
    expect_rank(bias.tensor_type(), 4, 4);
    const Expr& covered = bias.shape()[3];
    require_that(total_ <= covered, "attention_bias covers {} of {} keys", {covered, total_});
    if (!gone) return with_extent(bias, 3, keys);
    const Value positions = gone + iota(DType::i64, keys);
    const Value columns = unsqueeze(min(positions, integer(covered - 1)), {1, 2});
    const Value batched = broadcast_to(bias, with(bias.shape(), 0, batch_));
    return take_along(batched, broadcast_to(columns, with(batched.shape(), 3, keys)), 3);
  }

  const OnnxNode& node_;
  AttentionParts parts_ = read_grouped_heads(node_);
  Expr batch_ = parts_.queries.shape()[0];
  Expr rows_ = parts_.queries.shape()[2];
  Expr added_ = parts_.keys.shape()[2];  ///< As many as the rows, or none if the past is another layer's whole cache.
  Expr total_ = read_integer(node_.input(6));
  Expr past_ = 0;
  std::int64_t window_ = node_.integer("local_window_size", -1);
  std::int64_t scores_stage_ = node_.integer("qk_output", 0);
  bool is_causal_ = node_.flag("causal", true);
  bool slides_ = node_.flag("sliding_window_cache");
  bool has_past_ = node_.optional_input(3) || node_.optional_input(4);
  Value counts_ = node_.optional_input(16);  ///< Of each sequence's new rows that are not padding.
  Value is_later_;
  // In the whole sequence, with a row for each of the batch.
  Value starts_;
  Value ends_;
  Value positions_;
  // Of the keys and of the values.
  std::vector<CacheFormat> formats_;
  Values fresh_;
};

void import_grouped_attention(OnnxTable& onnx) {
  onnx.add(
      "GroupQueryAttention", Since{1}, [](const OnnxNode& node) { return GroupedAttention(node).results(); },
      "Not a cache of 8-bit floats, or `qk_output` with a sliding cache.");
}

const bool registered = register_onnx(import_grouped_attention, "com.microsoft");

}  // namespace
}  // namespace isomorph
