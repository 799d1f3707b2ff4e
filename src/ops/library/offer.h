#pragma once

#include <algorithm>
#include <deque>
#include <tuple>

#include "ir/builder.h"

// Makes a C++ function over Values the composite operator `library_NAME`, whose signature Python reads.
//
// The members of a struct parameter become parameters in its place, under the names in its `fields`, and with its own
// name in front. In a call, the attribute `operands` names the parameter of each operand; every other parameter is an
// attribute, which may be left out if it has a default. Several results make a tuple, where an empty one is ().

namespace isomorph {

struct LibraryParameter {
  using Default = decltype(Attr::value);

  LibraryParameter(const char* name) : name(name) {}  // NOLINT(google-explicit-constructor)
  LibraryParameter(std::string name, Default value) : name(std::move(name)), fallback(Attr{std::move(value)}) {}
  /// To libc++, a literal could also be an Expr.
  template <std::size_t Size>
  LibraryParameter(std::string name, const char (&text)[Size]) : LibraryParameter(std::move(name), std::string(text)) {}

  std::string name;
  std::optional<Attr> fallback;  ///< std::monostate is an empty Value, list or optional.
  std::string sort;              ///< tensor, size, dtype, int, float, bool, str, 'one' | 'other', or list[...] of one.
  bool (*accepts)(const Attr&) = nullptr;
};

struct LibraryFunction {
  std::string name;
  std::vector<LibraryParameter> parameters;
  std::size_t result_count = 0;  ///< Of the tuple, if there is one of fixed length.

  /// One for each parameter, with operands as terms. Throws if they do not fit.
  std::vector<Attr> arguments(const Attrs& attrs, std::span<const Term> operands) const;
};

/// In the order of their registration.
std::deque<LibraryFunction>& library_functions();

/// May be specialised for a struct that has no `fields`.
template <class T>
inline constexpr auto member_names = nullptr;
template <class T>
  requires requires { T::fields; }
inline constexpr auto member_names<T> = T::fields;

namespace detail {

void add_to_library(LibraryFunction function, bool has_effect, std::function<Value(const Attr*)> emit);
/// The enumerators that the compiler's names of `spelled` show, up to the first number that is none.
std::vector<std::string> enumerators_in(std::initializer_list<std::string_view> spellings);
Value tuple_of(std::vector<Value> results);

template <auto Enumerator>
const char* spelled() {
  return __PRETTY_FUNCTION__;
}

template <class E>
std::vector<std::string> enumerators() {
  return []<int... Numbers>(std::integer_sequence<int, Numbers...>) {
    return enumerators_in({spelled<static_cast<E>(Numbers)>()...});
  }(std::make_integer_sequence<int, 16>());
}

template <class T>
concept Optional = requires(T x) { x.has_value(); };
template <class T>
concept Flattened = !std::is_null_pointer_v<decltype(member_names<T>)>;

template <class T>
std::string sort_of() {
  if constexpr (Optional<T>) {
    return sort_of<typename T::value_type>();
  } else if constexpr (Listed<T>) {
    return "list[" + sort_of<typename T::value_type>() + "]";
  } else if constexpr (Named<T>) {
    std::string sort;
    for (const std::string& name : enumerators<T>()) sort += (sort.empty() ? "'" : " | '") + name + "'";
    return sort;
  } else {
    using std::is_same_v;
    return is_same_v<T, Value>          ? "tensor"
           : is_same_v<T, Expr>         ? "size"
           : is_same_v<T, DType>        ? "dtype"
           : is_same_v<T, bool>         ? "bool"
           : is_same_v<T, double>       ? "float"
           : is_same_v<T, std::int64_t> ? "int"
                                        : "str";
  }
}

/// Whether `attr` is of the sort. One item stands for the list of it, and an integer for a size or a float.
template <class T>
bool read_argument(const Attr& attr, T& x) {
  const bool is_none = std::holds_alternative<std::monostate>(attr.value);
  if constexpr (Optional<T>) {
    return is_none || read_argument(attr, x.emplace());
  } else if constexpr (Listed<T>) {
    x.clear();
    const auto* items = std::get_if<Attr::List>(&attr.value);
    if (items == nullptr) return is_none || read_argument(attr, x.emplace_back());
    return std::all_of(items->begin(), items->end(),
                       [&](const Attr& item) { return read_argument(item, x.emplace_back()); });
  } else if constexpr (Named<T>) {
    const std::vector<std::string> names = enumerators<T>();
    const auto* name = std::get_if<std::string>(&attr.value);
    const auto found = name != nullptr ? std::find(names.begin(), names.end(), *name) : names.end();
    x = static_cast<T>(found - names.begin());
    return found != names.end();
  } else {
    if constexpr (std::is_same_v<T, double> || std::is_same_v<T, Expr>) {
      if (const auto* number = std::get_if<std::int64_t>(&attr.value)) return read_argument({T(*number)}, x);
    }
    const auto* held = std::get_if<std::conditional_t<std::is_same_v<T, Value>, Term, T>>(&attr.value);
    if (held != nullptr) x = T(*held);
    return held != nullptr || (is_none && std::is_same_v<T, Value>);
  }
}

template <class T>
LibraryParameter::Default default_of(const T& member) {
  if constexpr (Optional<T> || std::is_same_v<T, Value>) {
    return {};
  } else if constexpr (Named<T>) {
    return enumerators<T>()[static_cast<std::size_t>(member)];
  } else {
    return write_attribute(member).value;
  }
}

template <class T>
void describe(LibraryParameter given, const T& prototype, std::vector<LibraryParameter>& parameters) {
  if constexpr (Flattened<T>) {
    static_assert(member_names<T>.size() == field_count<T>);
    auto name = member_names<T>.begin();
    for_each_field(prototype, [&](const auto& member) {
      describe({given.name + *name++, default_of(member)}, member, parameters);
    });
  } else {
    given.sort = sort_of<T>();
    given.accepts = [](const Attr& attr) {
      T x{};
      return read_argument(attr, x);
    };
    parameters.push_back(std::move(given));
  }
}

template <class T>
T take_argument(const Attr*& next) {
  T x{};
  if constexpr (Flattened<T>) {
    for_each_field(x, [&](auto& member) { read_argument(*next++, member); });
  } else {
    read_argument(*next++, x);
  }
  return x;
}

template <class Result>
Value as_one_value(const Result& result) {
  if constexpr (std::is_same_v<Result, Value>) {
    return result;
  } else if constexpr (Listed<Result>) {
    return tuple_of(result);
  } else {
    std::vector<Value> results;
    for_each_field(result, [&](const Value& field) { results.push_back(field); });
    return tuple_of(results);
  }
}

}  // namespace detail

/// `parameters` has one entry for each of the function's: a name, or a name and a default.
template <class Result, class... Parameters>
void offer(const char* name, Result (*function)(Parameters...),
           const LibraryParameter (&parameters)[sizeof...(Parameters)], bool has_effect = false) {
  LibraryFunction offered{name};
  if constexpr (std::is_aggregate_v<Result>) offered.result_count = field_count<Result>;
  const LibraryParameter* given = parameters;
  (detail::describe(*given++, std::remove_cvref_t<Parameters>{}, offered.parameters), ...);
  detail::add_to_library(std::move(offered), has_effect, [function](const Attr* next) {
    // Braces evaluate in order.
    std::tuple arguments{detail::take_argument<std::remove_cvref_t<Parameters>>(next)...};
    return detail::as_one_value(std::apply(function, std::move(arguments)));
  });
}

}  // namespace isomorph
