#include <algorithm>
#include <limits>
#include <numeric>

#include "runtime/builtins/arguments.h"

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

struct Candidate {
  std::int64_t key;
  std::int64_t position;

  auto operator<=>(const Candidate&) const = default;
};

/// Linear in the row: whenever enough candidates have gathered, the best of them raise the bar for the rest.
void select_smallest(Keys row, std::span<std::int64_t> chosen, std::vector<Candidate>& candidates) {
  const std::size_t count = chosen.size();
  std::int64_t bar = std::numeric_limits<std::int64_t>::max();
  const auto keep_best = [&] {
    std::ranges::nth_element(candidates, candidates.begin() + std::ssize(chosen) - 1, std::less{});
    candidates.resize(count);
    bar = candidates.back().key;
  };
  candidates.clear();
  for (std::int64_t position = 0; position < std::ssize(row); ++position) {
    if (row[position] >= bar && candidates.size() >= count) continue;
    candidates.push_back({row[position], position});
    if (candidates.size() > (2 * count) + 8) keep_best();
  }
  keep_best();
  std::ranges::sort(candidates, std::less{});
  std::ranges::transform(candidates, chosen.begin(), &Candidate::position);
}

Object smallest(Arguments arguments) {
  const Tensor& keys = arguments[0].tensor();
  const std::int64_t count = only<std::int64_t>(arguments[1]);
  const std::int64_t width = keys.shape().back();
  ensure(count <= width, "more elements are asked for than there are");
  Extents shape = keys.shape();
  shape.back() = count;
  Tensor result = Tensor::allocate(DType::i64, std::move(shape));
  std::vector<Candidate> candidates;
  for (std::int64_t row = 0; row * count < result.count(); ++row) {
    select_smallest(keys.elements<std::int64_t>().subspan(row * width, width),
                    result.mutable_elements<std::int64_t>().subspan(row * count, count), candidates);
  }
  return result;
}

Object distinct_rows(Arguments arguments) {
  const Tensor& table = arguments[0].tensor();
  const Keys keys = table.elements<std::int64_t>();
  const std::int64_t width = table.shape()[1];
  const auto row = [&](std::int64_t number) { return keys.subspan(number * width, width); };
  std::vector<std::int64_t> order(table.shape()[0]);
  std::iota(order.begin(), order.end(), 0);
  if (width == 1) {
    std::ranges::stable_sort(order, {}, [&](std::int64_t number) { return keys[number]; });
  } else {
    std::ranges::stable_sort(order, std::ranges::lexicographical_compare, row);
  }

  std::vector<Keys> groups;
  for (std::size_t first = 0, next = 1; first < order.size(); ++next) {
    if (next < order.size() && std::ranges::equal(row(order[first]), row(order[next]))) continue;
    groups.push_back(Keys(order).subspan(first, next - first));
    first = next;
  }
  if (!flag_of(arguments[1])) std::ranges::sort(groups, {}, &Keys::front);

  std::vector<std::int64_t> firsts;
  std::vector<std::int64_t> group_of(order.size());
  std::vector<std::int64_t> counts;
  for (const Keys members : groups) {
    for (const std::int64_t member : members) group_of[member] = std::ssize(firsts);
    firsts.push_back(members.front());
    counts.push_back(std::ssize(members));
  }
  return {Object::Kind::tuple, {vector_of(firsts), vector_of(group_of), vector_of(counts)}};
}

template <class T>
Tensor find_each(const Tensor& sorted, const Tensor& wanted) {
  const std::span<const T> keys = sorted.elements<T>();
  return map_elements<T>(wanted, DType::i64, [&](const T& key) -> std::int64_t {
    const auto found = std::ranges::lower_bound(keys, key);
    return found != keys.end() && *found == key ? found - keys.begin() : std::ssize(keys);
  });
}

Object find_sorted(Arguments arguments) {
  const Tensor& sorted = arguments[0].tensor();
  const auto find = sorted.dtype() == DType::string ? find_each<std::string> : find_each<std::int64_t>;
  return find(sorted, arguments[1].tensor());
}

const bool registered = register_builtin("nonzero", nonzero) && register_builtin("smallest", smallest) &&
                        register_builtin("distinct_rows", distinct_rows) &&
                        register_builtin("find_sorted", find_sorted);

}  // namespace
}  // namespace isomorph
