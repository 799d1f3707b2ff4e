#include "runtime/builtins/selection.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "runtime/builtins/arguments.h"

// The routines behind `top_positions`, of ops/primitives/search.h.

namespace isomorph {
namespace {

/// A key and a position in one integer, which orders them by both.
template <class Packed>
struct Candidates {
  static constexpr int half = 4 * sizeof(Packed);

  static Packed pack(std::int64_t key, std::int64_t position) { return (key * (Packed{1} << half)) + position; }
  static std::int64_t key_of(Packed both) { return static_cast<std::int64_t>(both >> half); }
  static std::int64_t position_of(Packed both) { return static_cast<std::int64_t>(both & ((Packed{1} << half) - 1)); }
};

/// Elements `step` apart.
template <class T>
struct Strided {
  T* first;
  std::int64_t step;
  std::int64_t count;

  T& operator[](std::int64_t position) const { return first[position * step]; }
};

/// Calls `visit` with each key after the first `skipped` that is below `bar`, which it may lower.
template <class T, class Key>
void for_each_below(Strided<const T> row, std::int64_t skipped, const auto& key_of, const Key& bar, const auto& visit) {
  constexpr int block = 16;
  std::int64_t position = skipped;
  // Most blocks of a long row have none, which vectors find out.
  for (; row.step == 1 && position + block <= row.count; position += block) {
    std::array<Key, block> keys;
    int below = 0;
    for (int i = 0; i < block; ++i) keys[i] = key_of(row.first[position + i]);
    for (const Key key : keys) below += key < bar;
    for (int i = 0; below > 0 && i < block; ++i) {
      if (keys[i] < bar) visit(keys[i], position + i);
    }
  }
  for (; position < row.count; ++position) {
    if (const Key key = key_of(row[position]); key < bar) visit(key, position);
  }
}

/// Linear in the row: the best candidates so far set the bar for the rest.
template <class Packed, class T>
void select_smallest(Strided<const T> row, const auto& key_of, Strided<std::int64_t> chosen,
                     std::vector<Packed>& best) {
  using Pairs = Candidates<Packed>;
  using Key = decltype(key_of(T{}));
  constexpr std::int64_t most_inserted = 16;
  const std::int64_t count = chosen.count;
  best.resize(count);
  if (count <= most_inserted) {
    // Each place keeps the lesser and hands on the greater, which needs no branch.
    const auto insert = [&](Packed candidate, std::int64_t filled) {
      for (Packed& held : std::span(best).first(filled)) {
        const Packed lesser = held < candidate ? held : candidate;
        candidate ^= held ^ lesser;
        held = lesser;
      }
      return candidate;
    };
    for (std::int64_t i = 0; i < count; ++i) best[i] = insert(Pairs::pack(key_of(row[i]), i), i);
    auto bar = static_cast<Key>(Pairs::key_of(best.back()));
    for_each_below(row, count, key_of, bar, [&](Key key, std::int64_t position) {
      insert(Pairs::pack(key, position), count);
      bar = static_cast<Key>(Pairs::key_of(best.back()));
    });
  } else {
    for (std::int64_t i = 0; i < count; ++i) best[i] = Pairs::pack(key_of(row[i]), i);
    auto bar = static_cast<Key>(Pairs::key_of(std::ranges::max(best)));
    const auto keep_best = [&] {
      std::ranges::nth_element(best, best.begin() + count - 1);
      best.resize(count);
      bar = static_cast<Key>(Pairs::key_of(best.back()));
    };
    for_each_below(row, count, key_of, bar, [&](Key key, std::int64_t position) {
      best.push_back(Pairs::pack(key, position));
      if (std::ssize(best) > 3 * count) keep_best();
    });
    if (std::ssize(best) > count) keep_best();
    std::ranges::sort(best);
  }
  for (std::int64_t i = 0; i < count; ++i) chosen[i] = Pairs::position_of(best[i]);
}

template <class Packed, class T>
Tensor select_along(const Tensor& x, std::size_t axis, std::int64_t count, const auto& key_of) {
  const std::int64_t length = x.shape()[axis];
  ensure(count <= length, "more elements are asked for than there are");
  Extents shape = x.shape();
  shape[axis] = count;
  Tensor result = Tensor::allocate(DType::i64, shape);
  if (result.count() == 0) return result;
  std::int64_t step = 1;
  for (const std::int64_t extent : std::span(shape).subspan(axis + 1)) step *= extent;
  const T* rows = x.elements<T>().data();
  const std::span<std::int64_t> chosen = result.mutable_elements<std::int64_t>();
  std::vector<Packed> best;
  for (std::int64_t first = 0; first < std::ssize(chosen); first += count * step, rows += length * step) {
    for (std::int64_t i = 0; i < step; ++i)
      select_smallest<Packed, T>({rows + i, step, length}, key_of, {&chosen[first + i], step, count}, best);
  }
  return result;
}

__extension__ using Wide = __int128;

Object smallest(Arguments arguments) {
  const Tensor& keys = arguments[0].tensor();
  return select_along<Wide, std::int64_t>(keys, keys.shape().size() - 1, only<std::int64_t>(arguments[1]),
                                          [](std::int64_t key) { return key; });
}

Tensor select_floats(const Tensor& x, std::int64_t axis, std::int64_t count, bool largest) {
  // As `sort_keys` orders them, from a float's bits.
  const auto key_of = [flip = largest ? -1 : 0](float value) -> std::int32_t {
    constexpr std::int32_t infinity = 0x7f800000;
    const auto bits = std::bit_cast<std::int32_t>(value);
    const std::int32_t size = bits & std::numeric_limits<std::int32_t>::max();
    const std::int32_t sign = bits >> 31;
    const std::int32_t is_nan = (infinity - size) >> 31;
    return ((((size ^ sign) - sign) & ~is_nan) | ((infinity + 1) & is_nan)) ^ flip;
  };
  if (x.shape()[axis] >> 32 != 0) return select_along<Wide, float>(x, axis, count, key_of);
  return select_along<std::int64_t, float>(x, axis, count, key_of);
}

Object top_floats(Arguments arguments) {
  return select_floats(arguments[0].tensor(), only<std::int64_t>(arguments[1]), only<std::int64_t>(arguments[2]),
                       flag_of(arguments[3]));
}

const bool registered = register_builtin("smallest", smallest) && register_builtin("top_floats", top_floats);

}  // namespace

Tensor largest_floats(std::span<const float> values, std::int64_t count) {
  return select_floats(Tensor::borrow(DType::f32, {std::ssize(values)}, values.data(), nullptr), 0, count, true);
}

}  // namespace isomorph
