#pragma once

#include <cstddef>
#include <type_traits>

namespace isomorph {

namespace detail {

struct AnyField {
  template <class T>
  operator T() const;  // NOLINT(google-explicit-constructor)
};

template <class T, class... Fields>
consteval std::size_t count_fields() {
  if constexpr (requires { T{Fields{}..., AnyField{}}; }) {
    return count_fields<T, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

}  // namespace detail

template <class T>
constexpr std::size_t field_count = detail::count_fields<std::remove_cvref_t<T>>();

/// Calls `visit` on each field of an aggregate, in order, so that generic code cannot forget one.
template <class T, class Visit>
void for_each_field(T& object, Visit&& visit) {
  [[maybe_unused]] const auto each = [&](auto&... fields) { (visit(fields), ...); };
  constexpr std::size_t count = field_count<T>;
  static_assert(count <= 8);
  if constexpr (count == 1) {
    auto& [a] = object;
    each(a);
  } else if constexpr (count == 2) {
    auto& [a, b] = object;
    each(a, b);
  } else if constexpr (count == 3) {
    auto& [a, b, c] = object;
    each(a, b, c);
  } else if constexpr (count == 4) {
    auto& [a, b, c, d] = object;
    each(a, b, c, d);
  } else if constexpr (count == 5) {
    auto& [a, b, c, d, e] = object;
    each(a, b, c, d, e);
  } else if constexpr (count == 6) {
    auto& [a, b, c, d, e, f] = object;
    each(a, b, c, d, e, f);
  } else if constexpr (count == 7) {
    auto& [a, b, c, d, e, f, g] = object;
    each(a, b, c, d, e, f, g);
  } else if constexpr (count == 8) {
    auto& [a, b, c, d, e, f, g, h] = object;
    each(a, b, c, d, e, f, g, h);
  }
}

}  // namespace isomorph
