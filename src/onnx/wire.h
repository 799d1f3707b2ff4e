#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

#include "support/limits.h"

namespace isomorph {

/// Steps through a protobuf message. Each reader takes the current field only if it has the given number and a wire
/// type that suits, and says whether it did, so that a message's fields are one chain of `||` that ends in `skip`.
/// Bad bytes throw a protozero::exception.
class Message {
 public:
  explicit Message(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}

  std::string_view rest() const { return view(reader_.data()); }
  bool next() { return reader_.next(); }
  bool skip() {
    reader_.skip();
    return true;
  }

  template <class T>
  bool integer(std::uint32_t number, T& field) {
    if (!is(number, Wire::varint)) return false;
    field = static_cast<T>(reader_.get_int64());
    return true;
  }

  template <class T>
  bool text(std::uint32_t number, T& field) {
    return message(number, field, [](const Message& inner) { return inner.rest(); });
  }

  bool texts(std::uint32_t number, std::vector<std::string_view>& list) {
    return is(number, Wire::length_delimited) && text(number, list.emplace_back());
  }

  template <class T, class Read>
  bool message(std::uint32_t number, T& field, const Read& read) {
    if (!is(number, Wire::length_delimited)) return false;
    field = read(Message(view(reader_.get_view())));
    return true;
  }

  template <class T, class Read>
  bool messages(std::uint32_t number, std::vector<T>& list, const Read& read) {
    if (!is(number, Wire::length_delimited)) return false;
    // A message of two bytes takes a hundred in memory, so they are counted before any is read.
    if (list.empty()) list.reserve(count_from_here(number));
    return message(number, list.emplace_back(), read);
  }

  // Lists of numbers may be packed or not.

  bool integers(std::uint32_t number, std::vector<std::int64_t>& list) {
    if (is(number, Wire::length_delimited)) return append(reader_.get_packed_int64(), list);
    return is(number, Wire::varint) && append(std::initializer_list<std::int64_t>{reader_.get_int64()}, list);
  }

  bool reals(std::uint32_t number, std::vector<float>& list) {
    if (is(number, Wire::length_delimited)) return append(reader_.get_packed_float(), list);
    return is(number, Wire::fixed32) && append(std::initializer_list<float>{reader_.get_float()}, list);
  }

  bool reals(std::uint32_t number, std::vector<double>& list) {
    if (is(number, Wire::length_delimited)) return append(reader_.get_packed_double(), list);
    return is(number, Wire::fixed64) && append(std::initializer_list<double>{reader_.get_double()}, list);
  }

 private:
  using Wire = protozero::pbf_wire_type;

  static std::string_view view(protozero::data_view bytes) { return {bytes.data(), bytes.size()}; }

  template <class Range, class T>
  static bool append(const Range& range, std::vector<T>& list) {
    for (const T value : range) list.push_back(value);
    return true;
  }

  std::int64_t count_from_here(std::uint32_t number) const {
    std::int64_t count = 0;
    protozero::pbf_reader ahead = reader_;
    do {
      ahead.skip();
      limits::list_length.check(++count);
    } while (ahead.next(number));
    return count;
  }

  bool is(std::uint32_t number, Wire wire) const { return reader_.tag() == number && reader_.wire_type() == wire; }

  protozero::pbf_reader reader_;
};

}  // namespace isomorph
