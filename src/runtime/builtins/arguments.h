#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "runtime/builtin.h"
#include "support/error.h"

namespace isomorph {

using Arguments = std::span<const Object>;

/// The one element of an operand or attribute.
template <class T>
const T& only(const Object& argument) {
  return argument.tensor().elements<T>().front();
}

inline bool flag_of(const Object& argument) { return only<std::int64_t>(argument) != 0; }

inline Extents extents_in(const Object& attribute) {
  const auto sizes = attribute.tensor().elements<std::int64_t>();
  return {sizes.begin(), sizes.end()};
}

inline Tensor vector_of(const std::vector<std::int64_t>& values) {
  return Tensor::of(DType::i64, {std::ssize(values)}, values);
}

/// Calls `routine` with a zero of the C++ type of `dtype`. Operators widen other numbers to these.
template <class Routine>
Object with_number_type(DType dtype, const Routine& routine) {
  switch (dtype) {
    case DType::f32: return routine(float{});
    case DType::f64: return routine(double{});
    case DType::i64: return routine(std::int64_t{});
    case DType::u64: return routine(std::uint64_t{});
    default: internal_error("a builtin got numbers that were not widened");
  }
}

template <class T>
auto wrapping(T x) {
  return static_cast<std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>>(x);
}

/// Calls `routine` with the function that the Combiner of this name stands for. Integers wrap, and NaN spreads. For
/// floats, it also takes vectors of them.
template <class T, class Routine>
Object with_combiner(std::string_view name, const Routine& routine) {
  if (name == "sum") return routine([]<class V>(V a, V b) { return static_cast<V>(wrapping(a) + wrapping(b)); });
  if (name == "product") return routine([]<class V>(V a, V b) { return static_cast<V>(wrapping(a) * wrapping(b)); });
  // NOLINTBEGIN(misc-redundant-expression)
  if (name == "min") return routine([](auto a, auto b) { return b != b ? b : (b < a ? b : a); });
  return routine([](auto a, auto b) { return b != b ? b : (a < b ? b : a); });
  // NOLINTEND(misc-redundant-expression)
}

/// The tensor of `function` of each element of `x`.
template <class From, class Function>
Tensor map_elements(const Tensor& x, DType dtype, const Function& function) {
  Tensor result = Tensor::allocate(dtype, x.shape());
  auto next = result.mutable_elements<std::invoke_result_t<Function, const From&>>().begin();
  for (const From& element : x.elements<From>()) *next++ = function(element);
  return result;
}

}  // namespace isomorph
