#include "ir/reflect.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/node_list.h"
#include "ir/op.h"

namespace isomorph {
namespace {

template <class T>
concept Table = OneOf<T, Attrs, std::map<std::string, Term>>;
template <class T>
concept Sequence = !Table<T> && requires(T list) { list.emplace_back(); };

template <class T>
Attr write(const T& field) {
  if constexpr (std::is_same_v<T, Attr>) {
    return field;
  } else if constexpr (std::is_same_v<T, Term>) {
    return field ? Attr{field} : Attr{};
  } else if constexpr (std::is_same_v<T, Expr>) {
    return field.defined() ? Attr{field} : Attr{};
  } else if constexpr (OneOf<T, Binding, Clause>) {
    return {Term(field)};
  } else if constexpr (std::is_same_v<T, Tensor>) {
    return {Term(Constant{field})};
  } else if constexpr (std::is_same_v<T, const OpDef*>) {
    return {field->name};
  } else if constexpr (std::is_same_v<T, TypeKind>) {
    return {static_cast<std::int64_t>(field)};
  } else if constexpr (Table<T>) {
    Attr::List list;
    for (const auto& [name, value] : field) list.push_back({Attr::List{write(name), write(value)}});
    return {std::move(list)};
  } else if constexpr (Sequence<T>) {
    Attr::List list;
    for (const auto& item : field) list.push_back(write(item));
    return {std::move(list)};
  } else {
    return {field};
  }
}

template <class T>
const T* node_in(const Attr& attr) {
  const auto* term = std::get_if<Term>(&attr.value);
  return term != nullptr ? term->as<T>() : nullptr;
}

template <class T>
bool copy(const T* source, T& field) {
  if (source != nullptr) field = *source;
  return source != nullptr;
}

template <class T>
bool read(const Attr& attr, T& field);

template <class T>
bool read_item(const Attr& item, T& items) {
  if constexpr (Table<T>) {
    const auto* pair = std::get_if<Attr::List>(&item.value);
    std::pair<std::string, typename T::value_type::second_type> entry;
    if (pair == nullptr || pair->size() != 2 || !read(pair->front(), entry.first) ||
        !read(pair->back(), entry.second)) {
      return false;
    }
    items.insert(items.end(), std::move(entry));
    return true;
  } else {
    const bool missing = std::is_same_v<T, std::vector<Term>> && std::holds_alternative<std::monostate>(item.value);
    return !missing && read(item, items.emplace_back());
  }
}

/// False if `attr` is of the wrong sort.
template <class T>
bool read(const Attr& attr, T& field) {
  const auto* integer = std::get_if<std::int64_t>(&attr.value);
  const bool absent = std::holds_alternative<std::monostate>(attr.value);
  if constexpr (std::is_same_v<T, Attr>) {
    return copy(&attr, field);
  } else if constexpr (std::is_same_v<T, Term>) {
    return absent || copy(std::get_if<Term>(&attr.value), field);
  } else if constexpr (std::is_same_v<T, Expr>) {
    if (integer != nullptr) field = *integer;
    return absent || integer != nullptr || copy(std::get_if<Expr>(&attr.value), field);
  } else if constexpr (OneOf<T, Binding, Clause>) {
    return copy(node_in<T>(attr), field);
  } else if constexpr (std::is_same_v<T, Tensor>) {
    return node_in<Constant>(attr) != nullptr && copy(&node_in<Constant>(attr)->tensor, field);
  } else if constexpr (std::is_same_v<T, const OpDef*>) {
    const auto* name = std::get_if<std::string>(&attr.value);
    field = name != nullptr ? find_op(*name) : nullptr;
    return field != nullptr;
  } else if constexpr (std::is_same_v<T, TypeKind>) {
    if (integer == nullptr || *integer < 0 || *integer == 3 || *integer > 6) return false;
    field = static_cast<TypeKind>(*integer);
    return true;
  } else if constexpr (Table<T> || Sequence<T>) {
    const auto* items = std::get_if<Attr::List>(&attr.value);
    return absent ||
           (items != nullptr && std::ranges::all_of(*items, [&](const Attr& item) { return read_item(item, field); }));
  } else {
    return copy(std::get_if<T>(&attr.value), field);
  }
}

[[noreturn]] void misuse(std::string cause) {
  fail({.code = ErrorCode::bad_input, .cause = std::move(cause), .remedy = "see the table of nodes in docs/ir.md"});
}

template <class T>
Term make(std::span<const Attr> fields) {
  T node{};
  std::size_t position = 0;
  for_each_field(node, [&](auto& field) {
    if (!read(fields[position], field)) {
      misuse(fmt::format("the value given for `{}` of a {} is not valid there", fields_of<T>[position], T::kind_name));
    }
    ++position;
  });
  return node;
}

struct KindEntry {
  std::string_view name;
  std::span<const std::string_view> fields;
  Term (*make)(std::span<const Attr>);
};

template <class... T>
constexpr auto entries_of(NodeList<T...> /*kinds*/) {
  static_assert(((fields_of<T>.size() == field_count<T>) && ...));
  return std::array{KindEntry{T::kind_name, fields_of<T>, make<T>}...};
}

constexpr auto kinds = entries_of(AllNodes{});

const KindEntry& find_kind(std::string_view name) {
  const auto* entry = std::ranges::find(kinds, name, &KindEntry::name);
  if (entry == kinds.end()) misuse(fmt::format("there is no kind of node called \"{}\"", name));
  return *entry;
}

}  // namespace

std::vector<std::string_view> node_kinds() {
  std::vector<std::string_view> names(kinds.size());
  std::ranges::transform(kinds, names.begin(), &KindEntry::name);
  return names;
}

std::span<const std::string_view> field_names(std::string_view kind) { return find_kind(kind).fields; }

Attr get_field(const Term& term, std::string_view name) {
  return visit_node(term, [&]<class T>(const T& node) {
    std::optional<Attr> found;
    auto field_name = fields_of<T>.begin();
    for_each_field(node, [&](const auto& field) {
      if (*field_name++ == name) found = write(field);
    });
    if (!found) misuse(fmt::format("a {} has no field `{}`", T::kind_name, name));
    return std::move(*found);
  });
}

Term make_node(std::string_view kind, std::span<const Attr> fields) {
  const KindEntry& entry = find_kind(kind);
  if (fields.size() != entry.fields.size()) {
    misuse(fmt::format("a {} has {} fields, but got {}", kind, entry.fields.size(), fields.size()));
  }
  return entry.make(fields);
}

}  // namespace isomorph
