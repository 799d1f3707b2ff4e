#include "frontends/onnx/operators/packed_sequences.h"

#include "frontends/onnx/operators/microsoft_parts.h"

namespace isomorph {

PackedSequences::PackedSequences(const Value& bounds, const Expr& tokens)
    : bounds_(cast(DType::i64, bounds)), tokens_(tokens) {
  expect_rank(bounds.tensor_type(), 1, 1);
  require_that(bounds.shape()[0] > 0, "the cumulative lengths are empty");
  count_ = max(bounds.shape()[0] - 1, 0);
  const Expr shortest = read_integer(reduce(Combiner::min, lengths(), {0}));
  const Expr first = read_integer(slice(bounds_, 0, 0, 1));
  const Expr last = read_integer(slice(bounds_, 0, count_, 1));
  require_that(first == 0 && last == tokens, "the cumulative lengths go from {} to {}, not from 0 to the {} tokens",
               {first, last, tokens});
  require_that(shortest >= 0, "the cumulative lengths give a sequence a length of {}", {shortest});
  const Value last_tokens = ends();
  owners_ = reduce_away(Combiner::sum, cast(DType::i64, less_equal(last_tokens, iota(DType::i64, tokens))), 0);
}

PackedSequences::PackedSequences(const Expr& count, const Expr& length) : count_(count), tokens_(count * length) {
  const Value numbers = iota(DType::i64, count + 1);
  bounds_ = numbers * integer(length);
  owners_ = reshape(broadcast_to(unsqueeze(iota(DType::i64, count), {1}), {count, length}), {tokens_});
}

Value PackedSequences::starts() const { return unsqueeze(slice(bounds_, 0, 0, count_), {1}); }
Value PackedSequences::ends() const { return unsqueeze(slice(bounds_, 0, 1, count_), {1}); }

Value PackedSequences::lengths() const {
  const Value first = starts();
  return ends() - first;
}

Value PackedSequences::leading(const Value& rows, const Value& counts, std::int64_t room) const {
  const Expr width = product(tail(rows.shape(), 1));
  const Value first = starts();
  const Value positions = first + iota(DType::i64, room);
  const Value wanted = first + unsqueeze(cast(DType::i64, require_shape(counts, {count_}, "capture_count")), {1});
  const Value is_taken = less(positions, min(wanted, ends()));
  const Value sources = select(is_taken, positions, integer(tokens_));
  const Value then_zeros = with_extent(reshape(rows, {tokens_, width}), 0, tokens_ + 1);
  return reshape(take(then_zeros, sources, 0), {count_, width * room});
}

std::int64_t captured_steps(const OnnxNode& node, const Value& counts) {
  const std::int64_t room = node.integer("state_update_capacity", 0);
  if (room < 0 || room > 8) invalid(fmt::format("state_update_capacity is {}, not from 0 to 8", room));
  if ((room > 0) != static_cast<bool>(counts)) invalid("capture_count must be given just with state_update_capacity");
  return room;
}

}  // namespace isomorph
