#include "ir/op.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "ir/op_fields.h"
#include "support/error.h"

namespace isomorph {
namespace {

struct Entry : OpDef {
  Term term;
};

std::map<std::string, Entry, std::less<>>& table() {
  static std::map<std::string, Entry, std::less<>> entries;
  return entries;
}

}  // namespace

const OpDef* register_op(OpDef def) {
  const std::string name = def.name;
  const auto [entry, added] = table().try_emplace(name, Entry{std::move(def), {}});
  ensure(added, fmt::format("two operators are called {}", name));
  entry->second.term = Operator{&entry->second};
  return &entry->second;
}

const OpDef* find_op(std::string_view name) {
  const auto entry = table().find(name);
  return entry != table().end() ? &entry->second : nullptr;
}

std::vector<const OpDef*> all_ops() {
  std::vector<const OpDef*> defs;
  for (const auto& [name, entry] : table()) defs.push_back(&entry);
  return defs;
}

const Term& operator_term(const OpDef* def) {
  ensure(def != nullptr, "an operator is used but not registered");
  return static_cast<const Entry*>(def)->term;
}

namespace detail {

void bad_attribute(std::string_view name) {
  fail({.code = ErrorCode::type_mismatch,
        .cause = fmt::format("the attribute `{}` is missing or has a value of the wrong sort", name),
        .remedy = "give the operator each of its attributes, as docs/ir.md lists them"});
}

const Attr& find_attribute(const Attrs& attrs, std::string_view name) {
  for (const auto& [key, attr] : attrs) {
    if (key == name) return attr;
  }
  bad_attribute(name);
}

std::size_t find_enumerator(std::span<const std::string_view> names, const Attr& attr, std::string_view name) {
  const auto* text = std::get_if<std::string>(&attr.value);
  const auto found = text != nullptr ? std::ranges::find(names, *text) : names.end();
  if (found == names.end()) bad_attribute(name);
  return found - names.begin();
}

Expr read_dimension(const Attr& attr, std::string_view name) {
  if (const auto* integer = std::get_if<std::int64_t>(&attr.value)) return *integer;
  const auto* dimension = std::get_if<Expr>(&attr.value);
  if (dimension == nullptr) bad_attribute(name);
  return *dimension;
}

}  // namespace detail
}  // namespace isomorph
