#pragma once

#include <array>
#include <string_view>

#include "ir/adt.h"
#include "ir/types.h"
#include "support/error.h"
#include "support/fields.h"

// Every kind of node with the names of its fields, for the code that treats them all alike.

namespace isomorph {

template <class... T>
struct NodeList {};

/// The commonest come first.
using AllNodes = NodeList<Var, Call, Operator, TensorType, Constant, Let, Tuple, TupleGetItem, Function, If, Loop,
                          Module, Binding, GlobalVar, Closure, RefCreate, RefRead, RefWrite, Constructor, Match, Clause,
                          PatternWildcard, PatternVar, PatternConstructor, PatternTuple, IndexType, TupleType,
                          SequenceType, OptionalType, MapType, ObjectType, RefType, TypeVar, IncompleteType, FuncType,
                          TypeRelation, EnvFunc, GlobalTypeVar, TypeCall, TypeData, VarId, Dict, Boxed>;

/// Calls `visit` with the struct of the node, which must exist.
template <class Visit, class First, class... Rest>
decltype(auto) visit_node(const Term& term, Visit&& visit, NodeList<First, Rest...> /*kinds*/) {
  const First* node = term.as<First>();
  if constexpr (sizeof...(Rest) > 0) {
    if (node == nullptr) return visit_node(term, visit, NodeList<Rest...>{});
  }
  ensure(node != nullptr, "a term is empty");
  return visit(*node);
}

template <class Visit>
decltype(auto) visit_node(const Term& term, Visit&& visit) {
  return visit_node(term, visit, AllNodes{});
}

template <class T, class... Kinds>
concept OneOf = (std::is_same_v<T, Kinds> || ...);

/// Whether the node is one of `Kinds`.
template <class... Kinds>
bool is(const Term& term) {
  return ((term.as<Kinds>() != nullptr) || ...);
}

template <class T>
inline constexpr std::array<std::string_view, 0> fields_of{};

// NOLINTNEXTLINE(cppcoreguidelines-macro-usage)
#define ISOMORPH_FIELDS(T, ...)                                                        \
  template <>                                                                          \
  inline constexpr auto fields_of<T> = std::to_array<std::string_view>({__VA_ARGS__}); \
  static_assert(fields_of<T>.size() == field_count<T>)

ISOMORPH_FIELDS(Var, "name", "type");
ISOMORPH_FIELDS(Call, "callee", "args", "attrs", "type_args", "origin");
ISOMORPH_FIELDS(Operator, "def");
ISOMORPH_FIELDS(TensorType, "dtype", "shape");
ISOMORPH_FIELDS(Constant, "tensor");
ISOMORPH_FIELDS(Let, "bindings", "body");
ISOMORPH_FIELDS(Tuple, "fields");
ISOMORPH_FIELDS(TupleGetItem, "tuple", "index");
ISOMORPH_FIELDS(Function, "params", "body", "result_type", "type_params", "attrs", "symbols");
ISOMORPH_FIELDS(If, "condition", "then_branch", "else_branch");
ISOMORPH_FIELDS(Loop, "initial", "symbols", "carried", "body");
ISOMORPH_FIELDS(Module, "functions", "types", "attrs");
ISOMORPH_FIELDS(Binding, "var", "value", "symbols", "checked");
ISOMORPH_FIELDS(GlobalVar, "name");
ISOMORPH_FIELDS(Closure, "function", "sizes", "captures");
ISOMORPH_FIELDS(RefCreate, "value");
ISOMORPH_FIELDS(RefRead, "ref");
ISOMORPH_FIELDS(RefWrite, "ref", "value");
ISOMORPH_FIELDS(Constructor, "name", "fields", "type_name");
ISOMORPH_FIELDS(Match, "value", "clauses", "complete");
ISOMORPH_FIELDS(Clause, "pattern", "body");
ISOMORPH_FIELDS(PatternVar, "var");
ISOMORPH_FIELDS(PatternConstructor, "constructor", "patterns");
ISOMORPH_FIELDS(PatternTuple, "patterns");
ISOMORPH_FIELDS(IndexType, "value");
ISOMORPH_FIELDS(TupleType, "fields");
ISOMORPH_FIELDS(SequenceType, "dtype", "element");
ISOMORPH_FIELDS(OptionalType, "element");
ISOMORPH_FIELDS(MapType, "key", "value");
ISOMORPH_FIELDS(RefType, "value");
ISOMORPH_FIELDS(TypeVar, "name", "kind");
ISOMORPH_FIELDS(IncompleteType, "kind");
ISOMORPH_FIELDS(FuncType, "params", "result", "type_params", "constraints", "symbols");
ISOMORPH_FIELDS(TypeRelation, "relation", "args", "input_count", "attrs");
ISOMORPH_FIELDS(EnvFunc, "name");
ISOMORPH_FIELDS(GlobalTypeVar, "name", "kind");
ISOMORPH_FIELDS(TypeCall, "callee", "args");
ISOMORPH_FIELDS(TypeData, "header", "type_params", "constructors");
ISOMORPH_FIELDS(VarId, "var");
ISOMORPH_FIELDS(Dict, "keys", "values");
ISOMORPH_FIELDS(Boxed, "value");

#undef ISOMORPH_FIELDS

}  // namespace isomorph
