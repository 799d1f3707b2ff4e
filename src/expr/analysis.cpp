#include "expr/analysis.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "expr/node.h"
#include "expr/polynomial.h"

namespace isomorph {
namespace {

using Rebuilt = std::unordered_map<const ExprNode*, Expr>;

class Substituter {
 public:
  explicit Substituter(const Substitution& replacements) : replacements_(replacements) {
    for (const auto& [variable, value] : replacements) {
      done_.emplace(variable.node(), value);
      variables_ |= variable.node()->variables;
    }
  }

  Expr operator()(const Expr& expr) {
    if ((expr.node()->variables & variables_) == 0) return expr;
    if (const auto found = done_.find(expr.node()); found != done_.end()) return found->second;
    return done_.emplace(expr.node(), expr.op() == Op::fold ? in_fold(expr) : in_operands(expr)).first->second;
  }

 private:
  Expr in_operands(const Expr& expr) {
    std::vector<Expr> operands;
    for (const Expr& operand : expr.operands()) operands.push_back((*this)(operand));
    return rebuild(expr, std::move(operands));
  }

  Expr in_fold(const Expr& expr) {
    const Expr& variable = expr.operand(0);
    const Expr extent = (*this)(variable.extent());
    if (extent.same_as(variable.extent())) return rebuild(expr, {variable, (*this)(expr.operand(1))});
    Substitution inner = replacements_;
    inner.emplace_back(variable, counter(variable.name(), extent));
    return rebuild(expr, {inner.back().second, substitute(expr.operand(1), inner)});
  }

  const Substitution& replacements_;
  Rebuilt done_;
  std::uint64_t variables_ = 0;
};

Expr map_nodes(const Expr& expr, const std::function<Expr(const Expr&)>& transform, Rebuilt& done) {
  if (const auto found = done.find(expr.node()); found != done.end()) return found->second;
  std::vector<Expr> operands;
  for (const Expr& operand : expr.operands()) operands.push_back(map_nodes(operand, transform, done));
  return done.emplace(expr.node(), transform(rebuild(expr, std::move(operands)))).first->second;
}

}  // namespace

Expr substitute(const Expr& expr, const Substitution& replacements) {
  return expr.defined() ? Substituter(replacements)(expr) : expr;
}

Expr map_nodes(const Expr& expr, const std::function<Expr(const Expr&)>& transform) {
  Rebuilt done;
  return map_nodes(expr, transform, done);
}

void visit_nodes(const Expr& expr, const std::function<bool(const Expr&)>& visit) {
  if (!expr.defined()) return;
  std::unordered_set<const ExprNode*> seen;
  std::vector<const Expr*> pending{&expr};
  while (!pending.empty()) {
    const Expr& next = *pending.back();
    pending.pop_back();
    if (!seen.insert(next.node()).second || !visit(next)) continue;
    for (std::size_t i = next.operands().size(); i-- > 0;) pending.push_back(&next.operand(i));
    if (next.op() == Op::fold) pending.push_back(&next.operand(0).extent());
  }
}

bool mentions(const Expr& expr, const Expr& variable) {
  const auto may_mention = [&](const Expr& node) { return (node.node()->variables & variable.node()->variables) != 0; };
  if (!expr.defined() || !may_mention(expr)) return false;
  bool found = false;
  visit_nodes(expr, [&](const Expr& node) {
    found = found || node.same_as(variable);
    return !found && may_mention(node);
  });
  return found;
}

std::vector<Expr> symbols_of(std::span<const Expr> exprs) {
  std::vector<Expr> symbols;
  std::unordered_set<const ExprNode*> seen;
  for (const Expr& expr : exprs) {
    if (expr.as_integer()) continue;
    visit_nodes(expr, [&](const Expr& node) {
      if (node.is_symbol() && seen.insert(node.node()).second) symbols.push_back(node);
      return true;
    });
  }
  return symbols;
}

std::optional<Expr> coefficient_of(const Expr& expr, const Expr& variable) {
  std::vector<Monomial> slope;
  for (Monomial& term : terms_of(expr)) {
    const std::size_t power = std::erase_if(term.factors, [&](const Expr& factor) { return factor.same_as(variable); });
    if (power > 1 || std::ranges::any_of(term.factors, [&](const Expr& f) { return mentions(f, variable); })) {
      return std::nullopt;
    }
    if (power == 1) slope.push_back(std::move(term));
  }
  return Polynomial(std::move(slope)).expr();
}

std::vector<Monomial> terms_of(const Expr& expr) { return Polynomial(expr).terms(); }

}  // namespace isomorph
