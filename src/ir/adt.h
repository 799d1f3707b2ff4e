#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/functional.h"

// Algebraic data types and pattern matching.

namespace isomorph {

/// A data type of the module, by name.
struct GlobalTypeVar {
  static constexpr std::string_view kind_name = "global_type_var";
  std::string name;
  TypeKind kind = TypeKind::adt_handle;
};

/// A data type with its arguments, such as List[f32[2]].
struct TypeCall {
  static constexpr std::string_view kind_name = "type_call";
  Type callee;
  std::vector<Type> args;
};

/// In an expression or a pattern only the two names count; `fields` are read from the module's TypeData.
struct Constructor {
  static constexpr std::string_view kind_name = "constructor";
  std::string name;
  std::vector<Type> fields;
  std::string type_name;
};

struct TypeData {
  static constexpr std::string_view kind_name = "type_data";
  Type header;  ///< A GlobalTypeVar.
  std::vector<Type> type_params;
  std::vector<Term> constructors;
};

struct PatternWildcard {
  static constexpr std::string_view kind_name = "pattern_wildcard";
};

struct PatternVar {
  static constexpr std::string_view kind_name = "pattern_var";
  Term var;
};

struct PatternConstructor {
  static constexpr std::string_view kind_name = "pattern_constructor";
  Term constructor;
  std::vector<Term> patterns;
};

struct PatternTuple {
  static constexpr std::string_view kind_name = "pattern_tuple";
  std::vector<Term> patterns;
};

struct Clause {
  static constexpr std::string_view kind_name = "clause";
  Term pattern;
  Term body;
};

/// Takes the first clause whose pattern fits. If none does, that is an error at run time, which inference rules out
/// for a `complete` match.
struct Match {
  static constexpr std::string_view kind_name = "match";
  Term value;
  std::vector<Clause> clauses;
  bool complete = true;
};

/// An Error unless `term` is a Module.
const Module& as_module(const Term& term);
/// An Error if `module` has no such type.
const TypeData& find_type_data(const Module& module, const std::string& name);
/// The constructor's position in its TypeData, which is its tag at run time. An Error if `module` lacks it.
std::int64_t tag_of(const Module& module, const Constructor& constructor);

/// Patterns that together cover the values which no clause of `match` fits.
std::vector<Term> unmatched_cases(const Match& match, const Module& module);

}  // namespace isomorph
