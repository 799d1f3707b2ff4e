#pragma once

#include <concepts>
#include <cstdint>
#include <protozero/exception.hpp>
#include <span>
#include <string_view>
#include <vector>

namespace isomorph {

/// Each occurrence of a field that holds one message. Protobuf merges them, which is to read them one after another.
using Pieces = std::vector<std::string_view>;

/// Steps through a protobuf message. Each reader takes the current field only if it has the given number and a wire
/// type that suits, and says whether it did, so that a message's fields are one chain of `||`. Of a scalar that comes
/// twice, the last stays. Bad bytes throw a protozero::exception.
class Message {
 public:
  /// `met_unknown`, if given, is set by `skip` here and in the messages inside.
  explicit Message(std::string_view bytes, bool* met_unknown = nullptr) : rest_(bytes), met_unknown_(met_unknown) {}
  /// The pieces must outlive it.
  explicit Message(const Pieces& pieces, bool* met_unknown = nullptr) : later_(pieces), met_unknown_(met_unknown) {}

  /// The bytes that are yet to be read, of this piece and of all.
  std::string_view rest() const { return rest_; }
  Pieces pieces() const;
  Message merged(const Pieces& pieces) const { return Message(pieces, met_unknown_); }

  bool next();
  /// Ends a chain. `idle` lists the other fields that the schema has.
  bool skip(std::initializer_list<std::uint32_t> idle = {}) const;

  template <class T>
  bool integer(std::uint32_t number, T& field) const {
    if (!is(number, Wire::varint)) return false;
    field = static_cast<std::int64_t>(varint_);
    return true;
  }

  template <class T>
  bool real(std::uint32_t number, T& field) const {
    if (!is(number, Wire::fixed32)) return false;
    float value = 0;
    payload_.copy(reinterpret_cast<char*>(&value), sizeof value);
    field = value;
    return true;
  }

  template <class T>
  bool text(std::uint32_t number, T& field) const {
    if (!is(number, Wire::length_delimited)) return false;
    field = payload_;
    return true;
  }

  /// Also collects the Pieces of a single message.
  bool texts(std::uint32_t number, std::vector<std::string_view>& list) const {
    return is(number, Wire::length_delimited) && text(number, list.emplace_back());
  }

  template <class T, class Read>
  bool messages(std::uint32_t number, std::vector<T>& list, const Read& read) const {
    if (!is(number, Wire::length_delimited)) return false;
    // A message of two bytes takes a hundred in memory, so they are counted before any is read.
    if (list.empty()) list.reserve(count_from_here());
    list.push_back(read(Message(payload_, met_unknown_)));
    return true;
  }

  // Lists of numbers may be packed or not, or partly.
  bool integers(std::uint32_t number, std::vector<std::int64_t>& list) const;

  template <std::floating_point T>
  bool reals(std::uint32_t number, std::vector<T>& list) const {
    if (!is(number, sizeof(T) == 4 ? Wire::fixed32 : Wire::fixed64) && !is(number, Wire::length_delimited))
      return false;
    if (payload_.size() % sizeof(T) != 0) throw protozero::invalid_length_exception();
    const std::size_t before = list.size();
    list.resize(before + (payload_.size() / sizeof(T)));
    payload_.copy(reinterpret_cast<char*>(list.data() + before), payload_.size());
    return true;
  }

 private:
  enum class Wire : std::uint8_t { varint, fixed64, length_delimited, group, group_end, fixed32 };

  bool is(std::uint32_t number, Wire wire) const { return number_ == number && wire_ == wire; }
  void read_field();
  void skip_group();
  std::int64_t count_from_here() const;

  std::string_view rest_;
  std::span<const std::string_view> later_;
  bool* met_unknown_;

  // The current field.
  std::uint32_t number_ = 0;
  Wire wire_ = Wire::varint;
  std::uint64_t varint_ = 0;
  std::string_view payload_;
};

}  // namespace isomorph
