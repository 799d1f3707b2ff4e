#pragma once

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>

#include "ir/encoding/encoding.h"

namespace isomorph {

static_assert(std::endian::native == std::endian::little, "digests are of little-endian words");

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

  explicit RecordWriter(bool traced) : trace_(traced ? std::make_unique<CodeTrace>() : nullptr) {}

  /// For about so many bindings.
  void make_room(std::size_t bindings) {
    reserve_more(code_, 24 * bindings);
    reserve_more(pending_, 7 * bindings);
  }

  void open(std::uint32_t tag) {
    open_starts_.push_back(pending_.size());
    word(tag);
  }
  void word(std::uint32_t value) { pending_.push_back(value); }
  void integer(std::int64_t value) {
    word(static_cast<std::uint32_t>(value));
    word(static_cast<std::uint32_t>(value >> 32));
  }

  void text(std::string_view text) {
    word(text.size());
    if (text.empty()) return;
    const std::size_t start = pending_.size();
    pending_.resize(start + ((text.size() + 3) / 4));
    std::memcpy(&pending_[start], text.data(), text.size());
  }

  /// A record of its own, even if an identical one exists: sharing counts.
  Number close_fresh() {
    const auto record = innermost();
    code_.push_back(record.size());
    code_.insert(code_.end(), record.begin(), record.end());
    return replace_innermost(++count_, true);
  }

  /// An identical earlier record is reused: sharing is invisible.
  Number close_shared() {
    const auto record = innermost();
    const std::uint64_t hash = table_hash(digest_of(record));
    for (auto [entry, end] = shared_.equal_range(hash); entry != end; ++entry) {
      const auto [number, start] = entry->second;
      if (std::ranges::equal(record, std::span(code_).subspan(start + 1, code_[start]))) {
        return replace_innermost(number, false);
      }
    }
    shared_.emplace(hash, Shared{count_ + 1, code_.size()});
    return close_fresh();
  }

  Words take_code() { return std::move(code_); }

  /// Null unless traced.
  CodeTrace* trace() const { return trace_.get(); }
  /// Says what the next words stand for. Only if traced.
  Part& describe(Part::Sort sort, std::string label, const void* slot) {
    parts_.push_back({sort, pending_.size(), std::move(label), slot});
    return parts_.back();
  }

  Part& last_part() { return parts_.back(); }

 private:
  std::span<const std::uint32_t> innermost() const { return std::span(pending_).subspan(open_starts_.back()); }
  Number replace_innermost(Number number, bool is_new) {
    const std::size_t start = open_starts_.back();
    if (trace_) {
      const auto own = std::ranges::upper_bound(parts_, start, {}, &Part::offset);
      if (is_new) {
        trace_->records.push_back({{innermost().begin(), innermost().end()}, {own, parts_.end()}});
        for (Part& part : trace_->records.back().parts) part.offset -= start;
      }
      parts_.erase(own, parts_.end());
    }
    open_starts_.pop_back();
    pending_.resize(start);
    word(number);
    return number;
  }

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
