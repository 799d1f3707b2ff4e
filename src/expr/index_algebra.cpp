// The simplifier of index expressions. Sums and products are polynomials; a remainder is spelled x - x / n * n, so
// that splitting an index and joining it again cancels by itself.

#include <algorithm>
#include <numeric>

#include "expr/node.h"
#include "expr/polynomial.h"

namespace isomorph {
namespace {

Polynomial polynomial(std::int64_t value) { return Polynomial(std::vector<Monomial>{{value, {}}}); }

/// The newest counter that is a factor of some term.
Expr newest_counter(const Polynomial& sum) {
  Expr newest;
  for (const Monomial& term : sum.terms()) {
    for (const Expr& factor : term.factors) {
      if (factor.extent().defined() && (!newest.defined() || factor.payload() > newest.payload())) newest = factor;
    }
  }
  return newest;
}

/// Beyond intervals, this puts each counter at its worst end, which relates it to a symbolic extent.
bool is_nonnegative(const Expr& expr) {
  if (expr.bounds().low >= 0) return true;
  if (expr.bounds().high < 0) return false;
  const Expr variable = newest_counter(Polynomial(expr));
  if (!variable.defined()) return false;
  const std::optional<Expr> slope = coefficient_of(expr, variable);
  if (!slope) return false;
  const Expr at_zero = expr - *slope * variable;
  if (slope->bounds().low >= 0) return is_nonnegative(at_zero);
  return slope->bounds().high <= 0 && is_nonnegative(at_zero + *slope * (variable.extent() - 1));
}

/// Callers clamp with constants near the ends of int64, whose differences would overflow.
bool is_extreme(const Expr& expr) {
  constexpr std::int64_t huge = std::int64_t{1} << 62;
  return expr.bounds().low >= huge || expr.bounds().high <= -huge;
}

bool is_at_most(const Expr& a, const Expr& b) {
  if (a.bounds().high <= b.bounds().low) return true;
  if (a.op() == Op::min && (a.operand(0).same_as(b) || a.operand(1).same_as(b))) return true;
  if (b.op() == Op::max && (b.operand(0).same_as(a) || b.operand(1).same_as(a))) return true;
  return !is_extreme(a) && !is_extreme(b) && is_nonnegative(b - a);
}

bool is_below(const Expr& a, const Expr& b) { return !a.is(Interval::infinity) && is_at_most(a + 1, b); }

struct Coarser {
  std::int64_t unit;
  Polynomial units;
};

/// Writes `sum` as unit * units + rest, with rest in [0, unit), for the largest unit above 1 that divides `multiple`.
std::optional<Coarser> drop_fine_terms(const Polynomial& sum, std::int64_t multiple) {
  std::vector<std::int64_t> sizes;
  for (const Monomial& term : sum.terms()) {
    if (!term.factors.empty()) sizes.push_back(std::abs(term.coefficient));
  }
  std::ranges::sort(sizes, std::greater{});
  std::int64_t unit = multiple;
  for (const std::int64_t size : sizes) {
    unit = std::gcd(unit, size);
    if (unit == 1) break;
    std::vector<Monomial> coarse;
    std::vector<Monomial> fine;
    for (const Monomial& term : sum.terms()) {
      if (term.coefficient % unit == 0) {
        coarse.push_back({term.coefficient / unit, term.factors});
      } else {
        fine.push_back(term);
      }
    }
    const Interval rest = Polynomial(fine).expr().bounds();
    const std::int64_t carry = floor_divide(rest.low, unit);
    if (carry == floor_divide(rest.high, unit)) return Coarser{unit, Polynomial(coarse) + polynomial(carry)};
  }
  return std::nullopt;
}

Expr divide_by_constant(const Polynomial& dividend, std::int64_t divisor);

/// For a dividend whose coefficients lie in [0, divisor).
Expr divide_reduced(const Polynomial& dividend, std::int64_t divisor) {
  const Expr whole = dividend.expr();
  const std::int64_t lowest = floor_divide(whole.bounds().low, divisor);
  if (lowest == floor_divide(whole.bounds().high, divisor)) return lowest;
  if (const auto coarser = drop_fine_terms(dividend, divisor)) {
    return divide_by_constant(coarser->units, divisor / coarser->unit);
  }
  // (a + x / n) / d is (a * n + x) / (n * d), which keeps a chain of strided windows one division deep.
  for (const Monomial& term : dividend.terms()) {
    if (term.coefficient != 1 || term.factors.size() != 1 || term.factors[0].op() != Op::divide) continue;
    const Expr& inner = term.factors[0];
    const std::int64_t n = inner.operand(1).as_integer().value_or(0);
    if (n <= 0 || n > (std::int64_t{1} << 30) / divisor) continue;
    return divide_by_constant(Polynomial((whole - inner) * n + inner.operand(0)), n * divisor);
  }
  return intern(Op::divide, DType::index, {whole, divisor});
}

Expr divide_by_constant(const Polynomial& dividend, std::int64_t divisor) {
  const Interval range = dividend.expr().bounds();
  if (range.low >= 0 && range.high < divisor) return 0;
  std::vector<Monomial> quotient;
  std::vector<Monomial> rest;
  for (const Monomial& term : dividend.terms()) {
    const std::int64_t times = floor_divide(term.coefficient, divisor);
    quotient.push_back({times, term.factors});
    rest.push_back({(term.coefficient % divisor) + (term.coefficient % divisor < 0 ? divisor : 0), term.factors});
  }
  return Polynomial(quotient).expr() + divide_reduced(Polynomial(rest), divisor);
}

/// Takes out whole multiples of the divisor, which is nonzero wherever the result is used.
Expr divide_by_expression(const Expr& dividend, const Expr& divisor) {
  const Polynomial by(divisor);
  const Monomial& lead = *std::ranges::max_element(by.terms(), {}, [](const Monomial& m) { return m.factors.size(); });
  Polynomial quotient;
  Polynomial rest(dividend);
  const std::size_t terms_before = rest.terms().size();
  for (std::size_t step = 0; step < terms_before; ++step) {
    std::optional<Monomial> times;
    for (const Monomial& term : rest.terms()) {
      const auto candidate = divide_exactly(term, lead);
      if (candidate && (!times || candidate->factors.size() > times->factors.size())) times = candidate;
    }
    if (!times) break;
    quotient = quotient + Polynomial(std::vector{*times});
    rest = rest - Polynomial(std::vector{*times}) * by;
  }
  if (rest.terms().size() >= terms_before) {
    quotient = {};
    rest = Polynomial(dividend);
  }
  const Expr left = rest.expr();
  if (left.is(0) || (is_nonnegative(left) && is_nonnegative(divisor - left - 1))) return quotient.expr();
  return quotient.expr() + intern(Op::divide, DType::index, {left, divisor});
}

Expr divide(const Expr& a, const Expr& b) {
  const std::optional<std::int64_t> divisor = b.as_integer();
  if (!divisor) return divide_by_expression(a, b);
  if (a.as_integer() || *divisor == 0) return floor_divide(a.payload(), *divisor);
  return *divisor > 0 ? divide_by_constant(Polynomial(a), *divisor) : divide(-a, -b);
}

/// `op(a, b)`, given `difference` for b - a, with the negative terms moved to the left.
Expr relation(Op op, const Expr& a, const Expr& b, const Polynomial& difference) {
  std::vector<Monomial> positive = difference.terms();
  std::erase_if(positive, [](const Monomial& term) { return term.coefficient < 0; });
  const Polynomial right(positive);
  std::vector<Expr> sides{(right - difference).expr(), right.expr()};
  // Bounds saturate, so those of an extreme side may decide what those of the difference did not.
  const bool has_moved = !sides[0].same_as(a) || !sides[1].same_as(b);
  if (has_moved && std::ranges::any_of(sides, is_extreme)) return apply_to_indices(op, std::move(sides));
  return intern(op, DType::boolean, std::move(sides));
}

Expr at_most(const Expr& a, const Expr& b) {
  if (is_at_most(a, b)) return boolean(true);
  if (a.bounds().low > b.bounds().high || is_below(b, a)) return boolean(false);
  const Polynomial difference(b - a);
  if (const auto coarser = drop_fine_terms(difference, 0)) return at_most(0, coarser->units.expr());
  return relation(Op::less_equal, a, b, difference);
}

Expr equal(const Expr& a, const Expr& b) {
  if (a.same_as(b)) return boolean(true);
  if (a.bounds().low > b.bounds().high || b.bounds().low > a.bounds().high) return boolean(false);
  if (is_below(a, b) || is_below(b, a)) return boolean(false);
  const Polynomial difference(b - a);
  std::int64_t unit = 0;
  for (const Monomial& term : difference.terms()) {
    if (!term.factors.empty()) unit = std::gcd(unit, term.coefficient);
  }
  if (unit == 0 || difference.constant() % unit != 0) return boolean(false);
  const Expr reduced = divide(difference.expr(), difference.terms().front().coefficient > 0 ? unit : -unit);
  return relation(Op::equal, a, b, Polynomial(reduced));
}

Expr extreme(Op op, const Expr& a, const Expr& b) {
  if (is_at_most(a, b)) return op == Op::min ? a : b;
  if (is_at_most(b, a)) return op == Op::min ? b : a;
  return intern(op, DType::index, compare(a, b) < 0 ? std::vector{b, a} : std::vector{a, b});
}

}  // namespace

Expr apply_to_indices(Op op, std::vector<Expr> operands) {
  const Expr& a = operands.front();
  const Expr& b = operands.back();
  switch (op) {
    case Op::add: return b.is(0) ? a : (Polynomial(a) + Polynomial(b)).expr();
    case Op::subtract: return (Polynomial(a) - Polynomial(b)).expr();
    case Op::multiply: return b.is(1) ? a : (Polynomial(a) * Polynomial(b)).expr();
    case Op::fma: return a * operands[1] + b;
    case Op::negate: return (Polynomial() - Polynomial(a)).expr();
    case Op::abs: return max(a, -a);
    case Op::divide: return divide(a, b);
    case Op::remainder: return select(a < 0, -(-a % max(b, -b)), a % max(b, -b));
    case Op::min:
    case Op::max: return extreme(op, a, b);
    case Op::equal: return equal(a, b);
    case Op::less: return a.is(Interval::infinity) ? boolean(false) : at_most(a + 1, b);
    case Op::less_equal: return at_most(a, b);
    default: return intern(op, DType::index, std::move(operands));
  }
}

}  // namespace isomorph
