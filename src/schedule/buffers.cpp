#include "schedule/buffers.h"

#include <bit>
#include <ranges>

#include "support/plain_integer.h"

namespace isomorph {
namespace {

/// Round numbers become part of a kernel. Others stay data, so that layers that differ in them share it, and it can be
/// cached without giving them away.
Expr as_immediate(const Tensor& tensor) {
  if (tensor.count() != 1) return {};
  if (!is_float(tensor.dtype())) {
    const std::int64_t whole = tensor.integer_at(0);
    return is_plain_integer(whole) ? constant(tensor.dtype(), whole) : Expr();
  }
  const double value = tensor.real_at(0);
  constexpr std::uint64_t fine_bits = (std::uint64_t{1} << 46) - 1;
  const bool is_round = value == value && (std::bit_cast<std::uint64_t>(value) & fine_bits) == 0;
  return is_round && bits_of(tensor.dtype()) >= 32 ? constant(tensor.dtype(), value) : Expr();
}

}  // namespace

Offsets dense_offsets(const Shape& shape, const Axes& order) {
  Shape strides(shape.size());
  Expr stride = 1;
  for (const std::int64_t axis : std::views::reverse(order)) {
    strides[axis] = shape[axis].is(1) ? 0 : stride;
    stride = stride * shape[axis];
  }
  return [strides](const Index& at) {
    Expr offset = 0;
    for (std::size_t axis = 0; axis < at.size(); ++axis) offset = offset + at[axis] * strides[axis];
    return offset;
  };
}

View view_of(const Destination& place, const TensorType& type) {
  return {type, [place](const Index& at) { return place.buffer[place.offset(at)]; }};
}

Buffer Buffers::add(RegionBuffer buffer) {
  buffers_.push_back(std::move(buffer));
  places_.push_back({buffers_.size() - 1, 0});
  return {std::ssize(places_) - 1, buffers_.back().type.dtype};
}

Buffer Buffers::add(const Tensor& tensor) {
  const Value value(tensor);
  return add({RegionBuffer::Kind::input, value.term(), value.tensor_type()});
}

const Tensor* Buffers::find(std::int64_t id) const {
  const auto* constant = buffers_[places_.at(id).buffer].term.as<Constant>();
  return constant != nullptr ? &constant->tensor : nullptr;
}

View Buffers::view_of(const Term& atom) {
  const Value value(atom);
  const TensorType& type = value.tensor_type();
  if (const Expr immediate = value.constant() != nullptr ? as_immediate(*value.constant()) : Expr();
      immediate.defined()) {
    return {type, [immediate](const Index&) { return immediate; }};
  }
  const auto [entry, is_new] = outside_.try_emplace(atom.node());
  if (is_new) entry->second = add({RegionBuffer::Kind::input, atom, type});
  return isomorph::view_of({entry->second, dense_offsets(type.shape, axis_range(0, value.rank()))}, type);
}

Destination Buffers::allocate(const TensorType& type, const Axes& order, const Term& result) {
  const auto kind = result ? RegionBuffer::Kind::result : RegionBuffer::Kind::temporary;
  return {add({kind, result, type}), dense_offsets(type.shape, order)};
}

Destination Buffers::take_over(const Term& input, const Term& result) {
  const TensorType type = Value(input).tensor_type();
  return {add({RegionBuffer::Kind::updated, input, type, result}),
          dense_offsets(type.shape, axis_range(0, std::ssize(type.shape)))};
}

Destination Buffers::part_of(const Destination& whole, std::size_t rank, std::int64_t axis, const Expr& start) {
  // The start goes into the pointer, so that kernels that write different parts are the same.
  const Expr skipped = whole.offset(with(Index(rank, 0), axis, start));
  const Place outer = places_.at(whole.buffer.id);
  places_.push_back({outer.buffer, outer.bytes + skipped * size_of(whole.buffer.dtype)});
  return {{std::ssize(places_) - 1, whole.buffer.dtype},
          [=](const Index& at) { return whole.offset(with(at, axis, at[axis] + start)) - skipped; }};
}

EmittedSchedule Buffers::finish(std::vector<Launch> launches) {
  EmittedSchedule emitted{.launches = std::move(launches)};
  std::vector<std::int64_t> numbers(buffers_.size(), -1);
  const auto keep = [&](std::size_t buffer) {
    if (numbers[buffer] < 0) {
      numbers[buffer] = std::ssize(emitted.buffers);
      emitted.buffers.push_back(buffers_[buffer]);
    }
    return numbers[buffer];
  };
  for (Launch& launch : emitted.launches) {
    for (Launch::Argument& argument : launch.arguments) {
      if (argument.buffer < 0) continue;
      const Place& place = places_[argument.buffer];
      argument = {place.bytes, keep(place.buffer)};
    }
  }
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    if (buffers_[i].kind == RegionBuffer::Kind::result || buffers_[i].kind == RegionBuffer::Kind::updated) keep(i);
  }
  return emitted;
}

}  // namespace isomorph
