#include <algorithm>
#include <cstdint>
#include <optional>
#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>

#include "frontends/onnx/front_end.h"
#include "support/limits.h"

// The numbers here are the field numbers of onnx.proto.

namespace isomorph {
namespace {

enum class Part : std::uint8_t { model, function, graph, node, attribute, tensor, elements, other };

Part part_in(Part message, std::uint64_t field) {
  using enum Part;
  if (message == model && field == 25) return function;
  if ((message == model && field == 7) || (message == attribute && field == 6)) return graph;
  if ((message == graph && field == 1) || (message == function && field == 7)) return node;
  if (message == node && field == 5) return attribute;
  if ((message == graph || message == attribute) && field == 5) return tensor;
  if (message == tensor && ((field >= 4 && field <= 7) || (field >= 9 && field <= 11))) return elements;
  if (message == attribute && field >= 7 && field <= 9) return elements;
  return other;
}

class Stripper {
 public:
  explicit Stripper(const std::function<std::span<const std::byte>()>& next_piece) : next_piece_(next_piece) {}

  /// Adds to `kept` what it keeps of a message that ends at that position. False if it is none.
  bool strip(Part message, std::size_t end, int depth, std::string& kept) {
    enum WireType : std::uint8_t { varint, fixed64, delimited, group_start, group_end, fixed32 };
    for (std::int64_t open_groups = 0; position_ < end;) {
      const auto key = take_varint(end);
      if (!key || *key >> 3 == 0 || (*key & 7) > fixed32) return false;
      const auto type = static_cast<WireType>(*key & 7);
      const bool is_group = type == group_start || type == group_end;
      const Part part = open_groups == 0 && !is_group ? part_in(message, *key >> 3) : Part::other;
      if (type == delimited) {
        if (!strip_field(part, *key, end, depth, kept)) return false;
        continue;
      }
      std::string* const copy = part == Part::elements ? nullptr : &kept;
      if (copy != nullptr) protozero::add_varint_to_buffer(copy, *key);
      if (is_group) {
        open_groups += type == group_start ? 1 : -1;
      } else if (type == varint ? !take_varint(end, copy) : !take(type == fixed64 ? 8 : 4, end, copy)) {
        return false;
      }
    }
    return true;
  }

 private:
  bool strip_field(Part part, std::uint64_t key, std::size_t end, int depth, std::string& kept) {
    constexpr std::size_t large = 1024;
    const auto length = take_varint(end);
    if (!length || *length > end - position_) return false;
    if (part == Part::elements) return take(*length, end, nullptr);
    std::string inner;
    const bool is_kept_whole = part == Part::other || *length < large || !limits::message_depth.admits(depth);
    if (!(is_kept_whole ? take(*length, end, &inner) : strip(part, position_ + *length, depth + 1, inner)))
      return false;
    protozero::add_varint_to_buffer(&kept, key);
    protozero::add_varint_to_buffer(&kept, inner.size());
    kept += inner;
    return true;
  }

  std::optional<std::uint64_t> take_varint(std::size_t end, std::string* kept = nullptr) {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64 && position_ < end; shift += 7) {
      if (piece_.empty()) piece_ = next_piece_();
      const auto byte = static_cast<std::uint8_t>(piece_.front());
      if (kept != nullptr) kept->push_back(static_cast<char>(byte));
      piece_ = piece_.subspan(1);
      ++position_;
      value |= std::uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    return std::nullopt;
  }

  /// Into `kept`, unless that is null.
  bool take(std::size_t count, std::size_t end, std::string* kept) {
    if (count > end - position_) return false;
    for (position_ += count; count > 0;) {
      if (piece_.empty()) piece_ = next_piece_();
      const std::size_t part = std::min(count, piece_.size());
      if (kept != nullptr) kept->append(reinterpret_cast<const char*>(piece_.data()), part);
      piece_ = piece_.subspan(part);
      count -= part;
    }
    return true;
  }

  const std::function<std::span<const std::byte>()>& next_piece_;
  std::span<const std::byte> piece_;
  std::size_t position_ = 0;
};

}  // namespace

std::string skeleton_of(std::size_t size, const std::function<std::span<const std::byte>()>& next_piece) {
  std::string skeleton;
  Stripper(next_piece).strip(Part::model, size, 0, skeleton);
  return skeleton;
}

}  // namespace isomorph
