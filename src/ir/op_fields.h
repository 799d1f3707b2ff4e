#pragma once

#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "ir/nodes.h"
#include "ir/op.h"
#include "support/fields.h"

// An operator is declared as a struct of its attributes, with `name` and the attributes' names in `fields`.
// An enum attribute needs `std::span<const std::string_view> names_of(TheEnum)`.

namespace isomorph {

namespace detail {

[[noreturn]] void bad_attribute(std::string_view name);
const Attr& find_attribute(const Attrs& attrs, std::string_view name);
std::size_t find_enumerator(std::span<const std::string_view> names, const Attr& attr, std::string_view name);
/// Also reads an integer.
Expr read_dimension(const Attr& attr, std::string_view name);

template <class T>
concept Listed = requires(T list) { list.emplace_back(); };
template <class T>
concept Named = std::is_enum_v<T> && !std::is_same_v<T, DType>;

template <class T>
Attr write_attribute(const T& field) {
  if constexpr (Listed<T>) {
    Attr::List list;
    for (const auto& item : field) list.push_back(write_attribute(item));
    return {std::move(list)};
  } else if constexpr (Named<T>) {
    return {std::string(names_of(field)[static_cast<std::size_t>(field)])};
  } else {
    return {decltype(Attr::value)(std::in_place_type<T>, field)};
  }
}

template <class T>
void read_attribute(const Attr& attr, std::string_view name, T& field) {
  if constexpr (Listed<T>) {
    const auto* items = std::get_if<Attr::List>(&attr.value);
    if (items == nullptr) bad_attribute(name);
    for (const Attr& item : *items) read_attribute(item, name, field.emplace_back());
  } else if constexpr (Named<T>) {
    field = static_cast<T>(find_enumerator(names_of(field), attr, name));
  } else if constexpr (std::is_same_v<T, Expr>) {
    field = read_dimension(attr, name);
  } else {
    const T* value = std::get_if<T>(&attr.value);
    if (value == nullptr) bad_attribute(name);
    field = *value;
  }
}

}  // namespace detail

template <class O>
const OpDef* op_of() {
  static const OpDef* const def = find_op(O::name);
  return def;
}

template <class O>
Attrs attrs_of(const O& op) {
  Attrs attrs;
  if constexpr (field_count<O> > 0) {
    static_assert(O::fields.size() == field_count<O>);
    for_each_field(
        op, [&](const auto& field) { attrs.emplace_back(O::fields[attrs.size()], detail::write_attribute(field)); });
  }
  return attrs;
}

template <class O>
O from_attrs([[maybe_unused]] const Attrs& attrs) {
  O op{};
  if constexpr (field_count<O> > 0) {
    std::size_t position = 0;
    for_each_field(op, [&](auto& field) {
      const std::string_view name = O::fields[position++];
      detail::read_attribute(detail::find_attribute(attrs, name), name, field);
    });
  }
  return op;
}

/// The attributes of `call`, if there is one and it calls `O`.
template <class O>
std::optional<O> match(const Call* call) {
  if (call == nullptr || call->op() != op_of<O>()) return std::nullopt;
  return from_attrs<O>(call->attrs);
}

}  // namespace isomorph
