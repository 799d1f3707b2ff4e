#pragma once

#include <algorithm>
#include <string_view>

#include "ir/encoding/encoding.h"

namespace isomorph {

/// A record's tag comes from a name, so adding a kind of node changes no hash.
constexpr std::uint32_t tag_for(std::string_view name) {
  std::uint32_t hash = 2166136261U;
  for (const char letter : name) hash = (hash ^ static_cast<unsigned char>(letter)) * 16777619U;
  return hash;
}

template <class T>
void reserve_more(std::vector<T>& items, std::size_t more) {
  if (items.size() + more > items.capacity()) items.reserve(items.size() + std::max(more, items.size()));
}

/// Writes the code of one unit. Records nest while they are open; closing one makes it a child of the one outside.
class RecordWriter {
 public:
  using Number = std::uint32_t;
  using Part = CodeTrace::Part;

  explicit RecordWriter(bool traced);

  /// For about so many bindings.
  void make_room(std::size_t bindings);

  void open(std::uint32_t tag) {
    open_starts_.push_back(pending_.size());
    word(tag);
  }
  void word(std::uint32_t value) { pending_.push_back(value); }
  void integer(std::int64_t value);
  void text(std::string_view text);
  /// A record of its own, even if an identical one exists: sharing counts.
  Number close_fresh();
  /// An identical earlier record is reused: sharing is invisible.
  Number close_shared();

  Words take_code() { return std::move(code_); }

  /// Null unless traced.
  CodeTrace* trace() const { return trace_.get(); }
  /// Says what the next words stand for. Only if traced.
  Part& describe(Part::Sort sort, std::string label, const void* slot);
  Part& last_part() { return parts_.back(); }

 private:
  std::span<const std::uint32_t> innermost() const { return std::span(pending_).subspan(open_starts_.back()); }
  Number replace_innermost(Number number, bool is_new);

  Words code_;
  Number count_ = 0;
  Words pending_;
  Words open_starts_;
  struct Shared {
    Number number;
    std::size_t start;
  };
  std::unordered_multimap<std::uint64_t, Shared> shared_;
  std::unique_ptr<CodeTrace> trace_;
  std::vector<Part> parts_;
};

}  // namespace isomorph
