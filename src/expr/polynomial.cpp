#include "expr/polynomial.h"

#include <algorithm>
#include <limits>

#include "expr/node.h"
#include "support/error.h"

namespace isomorph {
namespace {

void refuse_overflow(bool overflowed) {
  if (!overflowed) return;
  fail({.code = ErrorCode::limit,
        .cause = "a size or position does not fit in 64 bits",
        .remedy = "check the shapes and the integer constants that lead here"});
}

bool precedes(const Expr& a, const Expr& b) { return compare(a, b) < 0; }

/// By the newest factor first, so that the terms that an inner loop changes come last and the rest can be hoisted.
bool term_precedes(const Monomial& a, const Monomial& b) {
  if (a.factors.empty() || b.factors.empty()) return b.factors.empty() && !a.factors.empty();
  return std::lexicographical_compare(a.factors.rbegin(), a.factors.rend(), b.factors.rbegin(), b.factors.rend(),
                                      precedes);
}

void collect_factors(const Expr& expr, Monomial& term) {
  if (expr.op() == Op::multiply) {
    for (const Expr& operand : expr.operands()) collect_factors(operand, term);
  } else if (expr.op() == Op::constant) {
    term.coefficient = expr.payload();
  } else {
    term.factors.push_back(expr);
  }
}

Expr expr_of(const Monomial& term) {
  Expr result = term.coefficient != 1 || term.factors.empty() ? Expr(term.coefficient) : Expr();
  for (const Expr& factor : term.factors) {
    result = result.defined() ? intern(Op::multiply, DType::index, {result, factor}) : factor;
  }
  return result;
}

}  // namespace

Polynomial::Polynomial(const Expr& expr) {
  if (expr.is(0)) return;
  const Expr* rest = &expr;
  for (; rest->op() == Op::add; rest = &rest->operand(0)) {
    collect_factors(rest->operand(1), terms_.emplace_back(Monomial{1, {}}));
  }
  collect_factors(*rest, terms_.emplace_back(Monomial{1, {}}));
  std::ranges::reverse(terms_);
}

Polynomial::Polynomial(std::vector<Monomial> terms) {
  std::ranges::sort(terms, term_precedes);
  for (Monomial& term : terms) {
    if (!terms_.empty() && same(terms_.back().factors, term.factors)) {
      refuse_overflow(__builtin_add_overflow(terms_.back().coefficient, term.coefficient, &terms_.back().coefficient));
    } else {
      terms_.push_back(std::move(term));
    }
  }
  std::erase_if(terms_, [](const Monomial& term) { return term.coefficient == 0; });
  // The simplifier takes the magnitudes of coefficients.
  refuse_overflow(std::ranges::any_of(terms_, [](const Monomial& term) {
    return !term.factors.empty() && term.coefficient == std::numeric_limits<std::int64_t>::min();
  }));
}

std::int64_t Polynomial::constant() const {
  return !terms_.empty() && terms_.back().factors.empty() ? terms_.back().coefficient : 0;
}

Expr Polynomial::expr() const {
  Expr sum;
  for (const Monomial& term : terms_) {
    sum = sum.defined() ? intern(Op::add, DType::index, {sum, expr_of(term)}) : expr_of(term);
  }
  return sum.defined() ? sum : Expr(0);
}

Polynomial Polynomial::operator+(const Polynomial& other) const {
  std::vector<Monomial> all = terms_;
  all.insert(all.end(), other.terms_.begin(), other.terms_.end());
  return Polynomial(std::move(all));
}

Polynomial Polynomial::operator-(const Polynomial& other) const {
  std::vector<Monomial> all = other.terms_;
  for (Monomial& term : all) refuse_overflow(__builtin_sub_overflow(0, term.coefficient, &term.coefficient));
  all.insert(all.end(), terms_.begin(), terms_.end());
  return Polynomial(std::move(all));
}

Polynomial Polynomial::operator*(const Polynomial& other) const {
  std::vector<Monomial> all;
  for (const Monomial& a : terms_) {
    for (const Monomial& b : other.terms_) {
      Monomial& term = all.emplace_back();
      refuse_overflow(__builtin_mul_overflow(a.coefficient, b.coefficient, &term.coefficient));
      std::ranges::merge(a.factors, b.factors, std::back_inserter(term.factors), precedes);
    }
  }
  return Polynomial(std::move(all));
}

std::optional<Monomial> divide_exactly(const Monomial& a, const Monomial& b) {
  const bool divides = b.coefficient == -1 || a.coefficient % b.coefficient == 0;
  if (!divides || !std::ranges::includes(a.factors, b.factors, precedes)) return std::nullopt;
  Monomial quotient{floor_divide(a.coefficient, b.coefficient), {}};
  std::ranges::set_difference(a.factors, b.factors, std::back_inserter(quotient.factors), precedes);
  return quotient;
}

}  // namespace isomorph
