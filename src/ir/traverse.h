#pragma once

#include <functional>
#include <span>
#include <vector>

#include "ir/nodes.h"

// The children of an expression are its sub-expressions, callee, bound variables and patterns; those of a type are its
// types; those of a module are its functions. Annotations and attributes are no children. Nothing here recurses.

namespace isomorph {

/// In the order of evaluation, with a variable before its scope.
std::vector<Term> children_of(const Term& term);
/// `term` with other children, given in the order of `children_of`; `term` itself if they are the same.
Term with_children(const Term& term, std::span<const Term> children);

/// Visits each distinct node once, children first.
void post_order_visit(const Term& term, const std::function<void(const Term&)>& visit);
/// Rebuilds bottom-up: `transform` sees each distinct node once, with its children already replaced.
Term map_terms(const Term& term, const std::function<Term(const Term&)>& transform);

/// Replaces the terms in attributes, looking inside lists, Dicts and VarIds.
Attrs map_attribute_terms(Attrs attrs, const std::function<Term(const Term&)>& transform);

/// What a term uses, in annotations too, but does not bind; each in order of first use.
struct FreeVariables {
  std::vector<Term> vars;
  std::vector<Expr> symbols;
  std::vector<Type> type_vars;  ///< IncompleteTypes too.
};
FreeVariables free_variables(const Term& term);

}  // namespace isomorph
