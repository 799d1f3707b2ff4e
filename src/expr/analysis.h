#pragma once

#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "expr/expr.h"

namespace isomorph {

using Substitution = std::vector<std::pair<Expr, Expr>>;

/// Replaces variables, all at once, also in the extents of folds, and simplifies.
Expr substitute(const Expr& expr, const Substitution& replacements);
/// Rebuilds bottom-up: `transform` sees each distinct node once, with its operands already replaced.
Expr map_nodes(const Expr& expr, const std::function<Expr(const Expr&)>& transform);
/// Visits each distinct node once, parents first, and the extents of folds. `visit` says whether to descend.
void visit_nodes(const Expr& expr, const std::function<bool(const Expr&)>& visit);

bool mentions(const Expr& expr, const Expr& variable);
/// In order of first appearance.
std::vector<Expr> symbols_of(std::span<const Expr> exprs);

/// The factor `k`, free of `variable`, for which an index expression is `k * variable + rest`.
std::optional<Expr> coefficient_of(const Expr& expr, const Expr& variable);

/// One term of an index expression in canonical form. Factors are anything but sums, products and constants.
struct Monomial {
  std::int64_t coefficient;
  std::vector<Expr> factors;
};
/// The terms of an index expression, ordered by their variables' creation; the constant term, if any, is last.
std::vector<Monomial> terms_of(const Expr& expr);

}  // namespace isomorph
