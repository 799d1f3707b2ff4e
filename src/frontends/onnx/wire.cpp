#include "frontends/onnx/wire.h"

#include <algorithm>
#include <limits>
#include <protozero/varint.hpp>

#include "support/limits.h"

// protozero's own reader refuses groups and the field numbers that protoc reserves, which protobuf skips.

namespace isomorph {
namespace {

std::uint64_t take_varint(std::string_view& bytes) {
  const char* next = bytes.data();
  const std::uint64_t value = protozero::decode_varint(&next, next + bytes.size());
  bytes.remove_prefix(next - bytes.data());
  return value;
}

std::string_view take_bytes(std::string_view& bytes, std::uint64_t count) {
  if (count > bytes.size()) throw protozero::end_of_buffer_exception();
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

}  // namespace

Pieces Message::pieces() const {
  Pieces all(later_.begin(), later_.end());
  if (!rest_.empty()) all.insert(all.begin(), rest_);
  return all;
}

bool Message::next() {
  for (; rest_.empty(); later_ = later_.subspan(1)) {
    if (later_.empty()) return false;
    rest_ = later_.front();
  }
  read_field();
  if (wire_ == Wire::group_end) throw protozero::invalid_tag_exception();
  if (wire_ == Wire::group) skip_group();
  return true;
}

bool Message::skip(std::initializer_list<std::uint32_t> idle) const {
  if (met_unknown_ != nullptr && std::ranges::count(idle, number_) == 0) *met_unknown_ = true;
  return true;
}

void Message::read_field() {
  const std::uint64_t key = take_varint(rest_);
  if (key < 8 || key > std::numeric_limits<std::uint32_t>::max()) throw protozero::invalid_tag_exception();
  number_ = key >> 3;
  wire_ = static_cast<Wire>(key & 7);
  switch (wire_) {
    case Wire::varint: varint_ = take_varint(rest_); return;
    case Wire::fixed64: payload_ = take_bytes(rest_, 8); return;
    case Wire::fixed32: payload_ = take_bytes(rest_, 4); return;
    case Wire::length_delimited: payload_ = take_bytes(rest_, take_varint(rest_)); return;
    case Wire::group:
    case Wire::group_end: return;
  }
  throw protozero::unknown_pbf_wire_type_exception();
}

/// The current field is then the group's end, which no reader takes.
void Message::skip_group() {
  for (std::vector open{number_}; !open.empty();) {
    read_field();
    if (wire_ == Wire::group) open.push_back(number_);
    if (wire_ != Wire::group_end) continue;
    if (number_ != open.back()) throw protozero::invalid_tag_exception();
    open.pop_back();
  }
}

std::int64_t Message::count_from_here() const {
  std::int64_t count = 1;
  for (Message ahead = *this; ahead.next();) {
    if (ahead.is(number_, wire_)) limits::list_length.check(++count);
  }
  return count;
}

bool Message::integers(std::uint32_t number, std::vector<std::int64_t>& list) const {
  if (is(number, Wire::varint)) return integer(number, list.emplace_back());
  if (!is(number, Wire::length_delimited)) return false;
  for (std::string_view packed = payload_; !packed.empty();)
    list.push_back(static_cast<std::int64_t>(take_varint(packed)));
  return true;
}

}  // namespace isomorph
