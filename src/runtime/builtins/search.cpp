#include <algorithm>
#include <bit>

#include "runtime/builtins/arguments.h"
#include "runtime/builtins/key_table.h"

// The routines of ops/primitives/search.h. They order i64 keys, which stand for elements of any type.

namespace isomorph {
namespace {

using Keys = std::span<const std::int64_t>;

Object nonzero(Arguments arguments) {
  const Tensor& mask = arguments[0].tensor();
  const std::span<const std::uint8_t> flags = mask.elements<std::uint8_t>();
  const std::int64_t count = std::ssize(flags) - std::ranges::count(flags, 0);
  Tensor result = Tensor::allocate(DType::i64, {std::ssize(mask.shape()), count});
  const std::span<std::int64_t> coordinates = result.mutable_elements<std::int64_t>();
  // Each position is written, and kept only if its flag is set: that needs no branch.
  for (std::int64_t position = 0, found = 0; found < count; ++position) {
    coordinates[found] = position;
    found += flags[position] != 0 ? 1 : 0;
  }
  for (std::int64_t axis = std::ssize(mask.shape()) - 1; axis > 0; --axis) {
    const std::int64_t extent = mask.shape()[axis];
    for (std::int64_t i = 0; i < count; ++i) {
      coordinates[(axis * count) + i] = coordinates[i] % extent;
      coordinates[i] /= extent;
    }
  }
  return result;
}

Object distinct_rows(Arguments arguments) {
  const Tensor& table = arguments[0].tensor();
  const Keys keys = table.elements<std::int64_t>();
  const std::int64_t width = table.shape()[1];
  const auto row = [&](std::int64_t number) { return keys.subspan(number * width, width); };
  Tensor groups = Tensor::allocate(DType::i64, {table.shape()[0]});
  std::vector<std::int64_t> firsts;
  std::vector<std::int64_t> counts;
  KeyTable seen;
  for (std::int64_t number = 0; std::int64_t& group : groups.mutable_elements<std::int64_t>()) {
    // A single key is its own hash.
    std::uint64_t hash = 0;
    for (const std::int64_t key : row(number)) hash = (std::rotl(hash, 29) * 0x9e3779b97f4a7c15U) + key;
    group = seen.find(
        hash, [&](std::int64_t other) { return width == 1 || std::ranges::equal(row(firsts[other]), row(number)); });
    if (group == KeyTable::absent) {
      seen.add(hash, group = std::ssize(firsts));
      firsts.push_back(number);
      counts.push_back(0);
    }
    ++counts[group];
    ++number;
  }
  if (flag_of(arguments[1]) && width > 0) {
    // Each group has its first key beside it, which mostly decides.
    std::vector<std::pair<std::int64_t, std::int64_t>> order;
    for (const std::int64_t first : firsts) order.emplace_back(row(first)[0], order.size());
    std::ranges::sort(order, [&](const auto& a, const auto& b) {
      return a.first != b.first ? a.first < b.first
                                : std::ranges::lexicographical_compare(row(firsts[a.second]), row(firsts[b.second]));
    });
    const auto in_order = [&](const std::vector<std::int64_t>& values) {
      std::vector<std::int64_t> sorted;
      for (const auto& [key, group] : order) sorted.push_back(values[group]);
      return sorted;
    };
    firsts = in_order(firsts);
    counts = in_order(counts);
    std::vector<std::int64_t> ranks(order.size());
    for (std::int64_t rank = 0; const auto& [key, group] : order) ranks[group] = rank++;
    for (std::int64_t& group : groups.mutable_elements<std::int64_t>()) group = ranks[group];
  }
  return {Object::Kind::tuple, {vector_of(firsts), groups, vector_of(counts)}};
}

template <class T>
Tensor find_each(const Tensor& sorted, const Tensor& wanted) {
  const SortedKeys<T> keys(sorted.elements<T>(), wanted.count());
  return map_elements<T>(wanted, DType::i64, [&](const T& key) { return keys.find(key); });
}

Object find_sorted(Arguments arguments) {
  const Tensor& sorted = arguments[0].tensor();
  const auto find = sorted.dtype() == DType::string ? find_each<std::string> : find_each<std::int64_t>;
  return find(sorted, arguments[1].tensor());
}

const bool registered = register_builtin("nonzero", nonzero) && register_builtin("distinct_rows", distinct_rows) &&
                        register_builtin("find_sorted", find_sorted);

}  // namespace
}  // namespace isomorph
