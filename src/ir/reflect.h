#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/attrs.h"

// Nodes by the names of their kinds and fields, for other languages. A field is an Attr thus: a list is a List; an
// empty Term or undefined Expr is std::monostate; a Binding or Clause is a Term; a TypeKind is its number; an OpDef is
// its name; a Tensor is a Constant; Attrs and a module's tables are Lists of [name, value] Lists.

namespace isomorph {

/// Every `kind_name`.
std::vector<std::string_view> node_kinds();
/// As in the struct, in order. An Error if there is no such kind.
std::span<const std::string_view> field_names(std::string_view kind);

/// An Error if the node has no such field.
Attr get_field(const Term& term, std::string_view name);
/// Takes every field, in order; std::monostate also stands for an empty list, and an integer for an Expr. A field of
/// the wrong sort is an Error. Terms are not checked against each other: ill-typed ones can be built.
Term make_node(std::string_view kind, std::span<const Attr> fields);

}  // namespace isomorph
