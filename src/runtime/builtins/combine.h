#pragma once

#include <algorithm>
#include <cmath>
#include <string_view>
#include <type_traits>

#include "runtime/object.h"

namespace isomorph {

/// Calls `routine` with the function that the Combiner of this name stands for. Integers wrap, and NaN spreads.
template <class T, class Routine>
Object with_combiner(std::string_view name, const Routine& routine) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  if (name == "sum") return routine([](T a, T b) { return static_cast<T>(Wrapping(a) + Wrapping(b)); });
  if (name == "product") return routine([](T a, T b) { return static_cast<T>(Wrapping(a) * Wrapping(b)); });
  if (name == "min") return routine([](T a, T b) { return std::isnan(b) ? b : std::min(a, b); });
  return routine([](T a, T b) { return std::isnan(b) ? b : std::max(a, b); });
}

}  // namespace isomorph
