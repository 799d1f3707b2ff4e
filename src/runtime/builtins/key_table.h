#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

namespace isomorph {

/// A hash table of numbers, whose keys its user holds.
class KeyTable {
 public:
  static constexpr std::int64_t absent = -1;

  explicit KeyTable(std::size_t expected = 0) { resize(std::bit_ceil((sparseness * expected) + 16)); }

  /// The number with this hash for which `is_key` holds.
  std::int64_t find(std::uint64_t hash, const auto& is_key) const {
    std::size_t place = home_of(hash);
    while (slots_[place].number != absent && !(slots_[place].hash == hash && is_key(slots_[place].number)))
      place = (place + 1) & (slots_.size() - 1);
    return slots_[place].number;
  }

  void add(std::uint64_t hash, std::int64_t number) {
    // A table that has outgrown the cache is better small than sparse.
    constexpr std::size_t most_sparse = 1 << 16;
    if (++count_ * (slots_.size() < most_sparse ? sparseness : 2) > slots_.size()) resize(2 * slots_.size());
    put({hash, number});
  }

 private:
  struct Slot {
    std::uint64_t hash = 0;
    std::int64_t number = absent;
  };
  static constexpr std::size_t sparseness = 4;

  std::size_t home_of(std::uint64_t hash) const { return ((hash ^ salt_) * 0x9e3779b97f4a7c15U) >> shift_; }

  void put(const Slot& slot) {
    std::size_t place = home_of(slot.hash);
    while (slots_[place].number != absent) place = (place + 1) & (slots_.size() - 1);
    slots_[place] = slot;
  }

  void resize(std::size_t size) {
    std::vector<Slot> old(size);
    old.swap(slots_);
    shift_ = 64 - std::countr_zero(size);
    for (const Slot& slot : old) {
      if (slot.number != absent) put(slot);
    }
  }

  std::vector<Slot> slots_;
  std::size_t count_ = 0;
  int shift_ = 0;
  /// No result depends on it. It keeps keys from being chosen so that they all collide.
  std::uint64_t salt_ = reinterpret_cast<std::uintptr_t>(this) * 0xd6e8feb86659fd93U;
};

/// Finds integers or strings among ascending ones, by a table if there are enough `searches` to pay for one.
template <class T>
class SortedKeys {
 public:
  SortedKeys(std::span<const T> keys, std::int64_t searches) : keys_(keys) {
    const std::int64_t count = std::ssize(keys);
    if (count == 0 || 4 * searches < count) return;
    if (std::is_integral_v<T> && hash_of(keys.back()) - hash_of(keys.front()) < std::uint64_t(count + (2 * searches))) {
      places_.assign(hash_of(keys.back()) - hash_of(keys.front()) + 2, count);
      for (std::int64_t place = count; place-- > 0;) places_[offset_of(keys[place])] = place;
      return;
    }
    table_.emplace(count);
    for (std::int64_t place = 0; place < count; ++place) {
      if (place == 0 || keys[place - 1] != keys[place]) table_->add(hash_of(keys[place]), place);
    }
  }

  /// The key's first place, or else the count of keys.
  std::int64_t find(const T& key) const {
    if (!places_.empty()) return places_[offset_of(key)];
    if (!table_) {
      const auto found = std::ranges::lower_bound(keys_, key);
      return found != keys_.end() && *found == key ? found - keys_.begin() : std::ssize(keys_);
    }
    const std::int64_t found =
        table_->find(hash_of(key), [&](std::int64_t place) { return std::is_integral_v<T> || keys_[place] == key; });
    return found == KeyTable::absent ? std::ssize(keys_) : found;
  }

 private:
  static std::uint64_t hash_of(std::int64_t key) { return key; }
  static std::uint64_t hash_of(const std::string& key) { return std::hash<std::string>{}(key); }

  /// Within `places_` for any key, even if the keys do not ascend.
  std::uint64_t offset_of(const T& key) const {
    return std::min<std::uint64_t>(hash_of(key) - hash_of(keys_.front()), places_.size() - 1);
  }

  std::span<const T> keys_;
  std::vector<std::int64_t> places_;  ///< Of each integer from the first key on, if the keys lie close together.
  std::optional<KeyTable> table_;
};

}  // namespace isomorph
