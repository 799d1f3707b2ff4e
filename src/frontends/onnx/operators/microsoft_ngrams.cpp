// ONNX Runtime's operators that search or hash the n-grams of tokens.

#include "frontends/onnx/operators/microsoft_parts.h"
#include "frontends/onnx/operators/packed_sequences.h"
#include "ops/library/indexing.h"
#include "ops/library/maths.h"
#include "ops/library/shapes.h"
#include "ops/primitives/accumulate.h"
#include "ops/primitives/search.h"

namespace isomorph {
namespace {

Value places(const Expr& count) { return iota(DType::i64, count); }

/// For operators that take a step for each size up to this one.
std::int64_t longest_ngram(const OnnxNode& node, std::int64_t least, std::optional<std::int64_t> fallback = {}) {
  constexpr std::int64_t most = 256;
  const std::int64_t size = node.integer("max_ngram_size", fallback);
  if (size < least || size > most)
    unsupported(fmt::format("max_ngram_size is {}, not from {} to {}", size, least, most));
  return size;
}

/// The last `count` tokens of each row. Zeros stand in for those that a short row lacks.
Value last_tokens(const Value& tokens, std::int64_t count) {
  return pad_axes(tokens, {count - tokens.shape().back(), 0}, Axes{-1}, PadMode::constant, {});
}

/// Whether the last axes are equal.
Value are_equal(const Value& a, const Value& b) {
  return equal(reduce_away(Combiner::sum, cast(DType::i32, ~equal(a, b))), 0);
}

Value block_repeats(const OnnxNode& node) {
  const Value scores = node.input(1);
  for (const Value& x : {node.input(0), scores}) expect_rank(x.tensor_type(), 2, 2);
  const Value tokens = require_shape(node.input(0), with(node.input(0).shape(), 0, scores.shape()[0]), "input_ids");
  const std::int64_t size = node.integer("ngram_size");
  const Value ngrams = unfold(tokens, 1, size, 1);
  const Value begun = unsqueeze(last_tokens(tokens, size - 1), {1});
  const Value repeats = are_equal(slice(ngrams, 2, 0, size - 1), begun);
  const Expr& choices = scores.shape()[1];
  const Value next = entry(ngrams, 2, size - 1);
  const Value banned = checked_below(select(repeats, next, scalar(next.dtype(), 0)), choices);
  const Value positions = unsqueeze(places(scores.shape()[0]), {1}) * integer(choices) + banned;
  const Expr count = product(positions.shape());
  const Value chosen = take(reshape(positions, {count}), squeeze(nonzero(reshape(repeats, {count})), {0}), 0);
  const Value lowest = full(scores.dtype(), {chosen.shape()[0], 1}, -HUGE_VAL);
  return reshape(update_rows(reshape(scores, {product(scores.shape()), 1}), chosen, lowest, {}), scores.shape());
}

/// The predicted tokens, up to the first that differs from the source after `start`.
Value accepted_tokens(const Value& source, const Expr& start, const Value& given) {
  const Expr rest = source.shape()[0] - start;
  const Value expected = slice(source, 0, start, rest);
  const Value predicted = require_shape(given, {rest + 1}, "pred_tokens");
  const Value agrees = equal(slice(predicted, 0, 0, rest), expected);
  const Value differences = select(agrees, integer(rest), places(rest));
  const Value first = reduce_away(Combiner::min, differences);
  return slice(predicted, 0, 0, min(read_integer(first), rest) + 1);
}

Outputs detect_bifurcation(const OnnxNode& node) {
  const Value source = node.input(0);
  Value tokens = node.input(1);
  for (const Value& x : {source, tokens}) expect_rank(x.tensor_type(), 1, 1);
  const Value previous = node.input(2);
  if (const Value predicted = node.optional_input(3))
    tokens = concat({tokens, accepted_tokens(source, read_integer(previous), predicted)}, 0);

  // The longest suffix that the source has decides: where it ends there, or -1 if it comes twice.
  const std::int64_t shortest = node.integer("min_ngram_size", 1);
  const std::int64_t longest = longest_ngram(node, shortest, 3);
  const Value none = integer(-1);
  Value end = none;
  for (std::int64_t size = shortest; size <= longest; ++size) {
    const Value ngrams = unfold(source, 0, size, 1);
    const Value matches = cast(DType::i64, are_equal(ngrams, last_tokens(tokens, size)));
    const Value count = reduce_away(Combiner::sum, matches) * integer(select(size <= tokens.shape()[0], 1, 0));
    const Value only_end = reduce_away(Combiner::sum, matches * places(matches.shape()[0])) + static_cast<double>(size);
    const Value otherwise = select(equal(count, 0), end, none);
    end = select(equal(count, 1), only_end, otherwise);
  }
  return {tokens, broadcast_to(end, previous.shape())};
}

/// One number for each token of packed sequences, and for the `reach` tokens that went before each sequence.
class History {
 public:
  History(PackedSequences packing, const Value& past, const Value& current, std::int64_t reach)
      : packing_(std::move(packing)), reach_(reach) {
    const Shape shape{packing_.count(), reach};
    all_ = concat({reshape(require_shape(past, shape, "the past"), {product(shape)}), current}, 0);
  }

  /// [tokens], for the token that lies `distance` before each.
  Value before(std::int64_t distance) const {
    const Value starts = take(packing_.starts(), packing_.owners(), 0);
    const Value own = unsqueeze(places(starts.shape()[0]), {1}) - starts;
    const Value sequences = unsqueeze(packing_.owners(), {1});
    return squeeze(at(sequences, starts, own - static_cast<double>(distance)), {1});
  }

  /// [sequences, counts, reach]: the past that is left after so many tokens.
  Value past_after(const Value& counts) const {
    const Value sequences = along_axis(places(packing_.count()), 0, 3);
    const Value ends = unsqueeze(counts, {2}) - static_cast<double>(reach_);
    const Value positions = ends + places(reach_);
    return at(sequences, unsqueeze(packing_.starts(), {2}), positions);
  }

  Value next_past() const { return squeeze(past_after(packing_.lengths()), {1}); }

 private:
  /// A negative position lies in the past.
  Value at(const Value& sequences, const Value& starts, const Value& positions) const {
    const Value past_end = (sequences + 1) * static_cast<double>(reach_);
    const Value start = starts + integer(packing_.count() * reach_);
    return take(all_, select(less(positions, 0), past_end, start) + positions, 0);
  }

  PackedSequences packing_;
  std::int64_t reach_;
  Value all_;
};

/// What NGramHashMapping and its packed form share. Their inputs from the past on are the same, and start at `first`.
class NgramHasher {
 public:
  NgramHasher(const OnnxNode& node, PackedSequences packing, std::size_t first)
      : node_(node), packing_(std::move(packing)), first_(first), reach_(longest_ngram(node, 2) - 1) {}

  History ids() const {
    const Value past = node_.optional_input(first_);
    return {packing_, past ? past : broadcast_to(missing(), {packing_.count(), reach_}), flat(0), reach_};
  }

  /// Without a `past`, that belongs to each sequence's first segment.
  std::optional<History> segments(const Value& past = {}) const {
    if (!node_.optional_input(first_ + 3)) return std::nullopt;
    const Value current = flat(first_ + 3);
    // A sequence may be empty.
    const Value starts = packing_.starts();
    const Value firsts = take(with_extent(current, 0, current.shape()[0] + 1), starts, 0);
    return History(packing_, past ? past : broadcast_to(firsts, {packing_.count(), reach_}), current, reach_);
  }

  Value pad_id() const { return dimension(node_.input(0).dtype(), node_.integer("pad_id")); }

  /// [tokens, heads]
  Value hashes(const History& ids, const std::optional<History>& segments) const {
    const bool resets = node_.flag("reset_on_eos") && node_.optional_input(first_ + 2);
    const Value multipliers = node_.input(1);
    expect_rank(multipliers.tensor_type(), 1, 1);
    const Value own = ids.before(0);
    const Value filler = missing();
    Value mix = own * entry(multipliers, 0, 0);
    Value is_cut = scalar(DType::boolean, 0);
    Values mixes;
    for (std::int64_t distance = 1; distance <= reach_; ++distance) {
      const Value earlier = ids.before(distance);
      if (resets) is_cut = is_cut | equal(earlier, filler);
      if (segments) is_cut = is_cut | ~apply(Op::equal, {segments->before(distance), segments->before(0)});
      const Value seen = select(is_cut, filler, earlier);
      mix = apply(Op::bit_xor, {mix, seen * entry(multipliers, 0, distance)});
      mixes.push_back(unsqueeze(mix, {1}));
    }
    return in_heads(concat(mixes, 1));
  }

 private:
  Value flat(std::size_t position) const {
    const Shape shape = node_.input(0).shape();
    return reshape(require_shape(node_.input(position), shape, "segment_ids"), {product(shape)});
  }

  /// What stands in for a token before the start.
  Value missing() const {
    const Value filler = pad_id();
    return node_.optional_input(first_ + 2) ? reshape(node_.input(first_ + 2), {}) : filler;
  }

  Value in_heads(const Value& mixes) const {
    const std::int64_t heads = node_.integer("n_head_per_ngram");
    if (heads < 1) invalid("n_head_per_ngram should be positive");
    const Shape all{Expr(heads) * reach_};
    const Value sizes = require_shape(node_.input(2), all, "vocab_sizes");
    const Expr smallest = read_integer(reduce_away(Combiner::min, sizes));
    require_that(smallest > 0, "a vocabulary cannot have a size of {}", {smallest});
    const Value hashes = floor_modulo(emit(Repeat{{1, heads}}, {mixes}), sizes);
    const Value offsets = node_.optional_input(first_ + 1);
    return offsets ? hashes + require_shape(offsets, all, "head_offsets") : hashes;
  }

  const OnnxNode& node_;
  PackedSequences packing_;
  std::size_t first_;
  std::int64_t reach_;
};

Outputs hash_ngrams(const OnnxNode& node) {
  expect_rank(node.input(0).tensor_type(), 2, 2);
  const Shape shape = node.input(0).shape();
  const NgramHasher hasher(node, {shape[0], shape[1]}, 3);
  const History ids = hasher.ids();
  const Value hashes = hasher.hashes(ids, hasher.segments());
  return {reshape(hashes, joined({shape, {hashes.shape()[1]}})), ids.next_past()};
}

Outputs hash_packed_ngrams(const OnnxNode& node) {
  expect_rank(node.input(0).tensor_type(), 1, 1);
  const PackedSequences packing(node.input(3), node.input(0).shape()[0]);
  const Expr shortest = read_integer(reduce(Combiner::min, packing.lengths(), {0}));
  require_that(shortest > 0, "cumulative_sequence_length must rise strictly");
  const NgramHasher hasher(node, packing, 4);
  const History ids = hasher.ids();
  const std::optional<History> segments = hasher.segments(node.optional_input(8));
  if (!segments && (node.optional_input(8) || node.has_output(2))) invalid("the past of segments needs segment_ids");

  const std::int64_t capacity = node.integer("state_update_capacity", 0);
  if (capacity < 0 || (capacity > 0) != static_cast<bool>(node.optional_input(9)))
    invalid("capture_count and a positive state_update_capacity need each other");
  const Value lengths = packing.lengths();
  Value captured = lengths;
  if (capacity > 0) {
    const Value asked = require_shape(node.input(9), {packing.count()}, "capture_count");
    captured = min(captured, unsqueeze(cast(DType::i64, asked), {1}));
  }
  const Value counts = places(capacity) + 1;
  const Value states = ids.past_after(min(counts, lengths));
  const Value is_captured = unsqueeze(less_equal(counts, captured), {2});
  return {hasher.hashes(ids, segments), ids.next_past(), segments ? segments->next_past() : Value(),
          select(is_captured, states, hasher.pad_id())};
}

void import_ngrams(OnnxTable& onnx) {
  onnx.add("NGramRepeatBlock", Since{1}, block_repeats);
  onnx.add("BifurcationDetector", Since{1}, detect_bifurcation);
  onnx.add("NGramHashMapping", Since{1}, hash_ngrams);
  onnx.add("VarlenNGramHashMapping", Since{1}, hash_packed_ngrams);
}

const bool registered = register_onnx(import_ngrams, "com.microsoft");

}  // namespace
}  // namespace isomorph
