#include "runtime/arena_plan.h"

#include <algorithm>
#include <optional>

#include "support/integers.h"

namespace isomorph {
namespace {

constexpr std::size_t remembered = 4;
/// Placing a buffer looks at all the live ones. Beyond this many, they keep their memory for good.
constexpr std::size_t most_live = 1024;

std::int64_t end_of(const Lifetime& buffer) { return buffer.offset + round_up(buffer.bytes, cache_line); }

class Planner {
 public:
  void place(Lifetime& buffer) {
    retire(buffer.first);
    if (live_.size() > most_live) {
      live_.clear();
      freed_.clear();
      floor_ = span_;
    }
    const auto warm = warm_offset(buffer.bytes);
    buffer.offset = warm ? *warm : lowest_offset(buffer.bytes);
    live_.insert(std::ranges::upper_bound(live_, buffer.offset, {}, &Lifetime::offset), buffer);
    span_ = std::max(span_, end_of(buffer));
  }

  std::int64_t span() const { return span_; }

 private:
  void retire(std::int64_t now) {
    std::erase_if(live_, [&](const Lifetime& buffer) {
      if (buffer.last >= now) return false;
      freed_.insert(std::ranges::upper_bound(freed_, buffer.last, std::greater(), &Lifetime::last), buffer);
      if (freed_.size() > remembered) freed_.pop_back();
      return true;
    });
  }

  /// A buffer of this size that was just freed is still cached, each part by the thread that will write it again.
  std::optional<std::int64_t> warm_offset(std::int64_t bytes) const {
    for (const Lifetime& old : freed_) {
      const auto overlaps = [&](const Lifetime& other) {
        return other.offset < end_of(old) && old.offset < end_of(other);
      };
      if (old.bytes == bytes && std::ranges::none_of(live_, overlaps)) return old.offset;
    }
    return std::nullopt;
  }

  std::int64_t lowest_offset(std::int64_t bytes) const {
    std::int64_t offset = floor_;
    for (const Lifetime& buffer : live_) {
      if (offset + bytes <= buffer.offset) break;
      offset = end_of(buffer);
    }
    return offset;
  }

  std::vector<Lifetime> live_;   ///< By offset.
  std::vector<Lifetime> freed_;  ///< The latest first.
  std::int64_t floor_ = 0;
  std::int64_t span_ = 0;
};

}  // namespace

std::int64_t plan_arena(std::span<Lifetime> buffers) {
  Planner planner;
  for (Lifetime& buffer : buffers) {
    buffer.offset = 0;
    if (buffer.bytes > 0) planner.place(buffer);
  }
  return planner.span();
}

}  // namespace isomorph
