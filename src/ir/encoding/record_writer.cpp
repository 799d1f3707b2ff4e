#include "ir/encoding/record_writer.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace isomorph {

static_assert(std::endian::native == std::endian::little, "digests are of little-endian words");

RecordWriter::RecordWriter(bool traced) : trace_(traced ? std::make_unique<CodeTrace>() : nullptr) {}

void RecordWriter::make_room(std::size_t bindings) {
  reserve_more(code_, 24 * bindings);
  reserve_more(pending_, 7 * bindings);
}

void RecordWriter::integer(std::int64_t value) {
  word(static_cast<std::uint32_t>(value));
  word(static_cast<std::uint32_t>(value >> 32));
}

void RecordWriter::text(std::string_view text) {
  word(text.size());
  if (text.empty()) return;
  const std::size_t start = pending_.size();
  pending_.resize(start + ((text.size() + 3) / 4));
  std::memcpy(&pending_[start], text.data(), text.size());
}

RecordWriter::Number RecordWriter::close_fresh() {
  const auto record = innermost();
  code_.push_back(record.size());
  code_.insert(code_.end(), record.begin(), record.end());
  return replace_innermost(++count_, true);
}

RecordWriter::Number RecordWriter::close_shared() {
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

RecordWriter::Part& RecordWriter::describe(Part::Sort sort, std::string label, const void* slot) {
  parts_.push_back({sort, pending_.size(), std::move(label), slot});
  return parts_.back();
}

RecordWriter::Number RecordWriter::replace_innermost(Number number, bool is_new) {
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

}  // namespace isomorph
