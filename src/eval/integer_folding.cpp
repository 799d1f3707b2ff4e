#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "eval/fold.h"
#include "eval/formula.h"
#include "expr/analysis.h"
#include "expr/op_table.h"
#include "ops/primitives/check.h"
#include "ops/primitives/dims.h"

namespace isomorph {
namespace {

/// An element as an index expression. That of a bool is a condition; that of a float is a fraction.
struct Number {
  Expr value;
  Expr denominator = 1;  ///< Positive.
  bool rounded = false;  ///< A quotient that the float type need not hold, but whose floor and ceiling it keeps.
};

using Lifted = std::optional<Number>;

/// A constant of this size stands for "no limit", and computing with it may wrap.
bool is_huge(const Expr& expr) {
  constexpr std::int64_t huge = std::int64_t{1} << 31;
  return std::ranges::any_of(
      terms_of(expr), [](const Monomial& term) { return term.coefficient >= huge || term.coefficient <= -huge; });
}

/// Whether a product could outgrow 64 bits at ordinary sizes, as a hash of a loop's counter is meant to.
bool may_wrap(const Expr& product) {
  constexpr std::int64_t steepest = std::int64_t{1} << 24;
  return std::ranges::any_of(terms_of(product), [](const Monomial& term) {
    const auto is_cubed = [&](const Expr& factor) {
      return std::ranges::count(term.factors, factor.node(), &Expr::node) > 2;
    };
    return (!term.factors.empty() && std::abs(term.coefficient) > steepest) ||
           std::ranges::any_of(term.factors, is_cubed);
  });
}

Expr as_condition(const Expr& value) {
  const bool from_condition = value.op() == Op::select && value.operand(1).is(1) && value.operand(2).is(0);
  return from_condition ? value.operand(0) : value != 0;
}

Expr as_index(const Expr& value) { return value.dtype() == DType::boolean ? select(value, 1, 0) : value; }

Expr divide_toward_zero(const Expr& a, const Expr& b) {
  if (!provably(b >= 0)) return select(b < 0, -divide_toward_zero(a, max(-b, 0)), divide_toward_zero(a, max(b, 0)));
  return provably(a <= 0) ? -(-a / b) : select(a < 0, -(-a / b), a / b);
}

Lifted from_real(double real) {
  constexpr int finest = 1024;
  constexpr double largest = 1 << 20;
  if (!(std::abs(real) <= largest) || real * finest != std::floor(real * finest)) return std::nullopt;
  const auto steps = static_cast<std::int64_t>(real * finest);
  const std::int64_t common = std::gcd(steps, finest);
  return Number{steps / common, finest / common};
}

Lifted from_integer(DType dtype, const Expr& value) {
  if (dtype == DType::u64 && !provably(value >= 0)) return std::nullopt;
  return Number{dtype == DType::boolean ? as_condition(value) : value};
}

/// Reads formulas as index expressions, following operands back to dimensions and constants.
class Lifter {
 public:
  Lifted element(const Call& call, const TensorType& type, std::int64_t position) {
    const auto extents = constant_extents(type.shape);
    if (!extents || call.op() == nullptr || !call.op()->element) return std::nullopt;
    Index at(extents->size());
    for (std::size_t axis = at.size(); axis-- > 0; position /= (*extents)[axis]) at[axis] = position % (*extents)[axis];
    std::vector<TensorType> operands;
    for (const Term& arg : call.args) operands.push_back(Value(arg).tensor_type());
    return lift(call.op()->element(call.attrs, at, loading_views(operands)), call);
  }

  /// What must hold for the elements to be right.
  const Expr& condition() const { return condition_; }

 private:
  Lifted lift(const Expr& expr, const Call& call) {
    if (--steps_left_ < 0) return std::nullopt;
    switch (expr.op()) {
      case Op::constant:
        return is_float(expr.dtype()) ? from_real(*expr.as_real()) : from_integer(expr.dtype(), expr.payload());
      case Op::variable: return Number{expr};
      case Op::load: return lift_load(expr, call);
      case Op::fold: return lift_fold(expr, call);
      case Op::select:
      case Op::when: return lift_choice(expr, call);
      default: break;
    }
    std::vector<Number> operands;
    for (const Expr& operand : expr.operands()) {
      const Lifted number = lift(operand, call);
      if (!number) return std::nullopt;
      operands.push_back(*number);
      if (expr.op() == Op::require) return need(number->value) ? lift(expr.operand(1), call) : std::nullopt;
    }
    const DType from = expr.operand(0).dtype();
    if (expr.op() == Op::cast) return fitted(expr.dtype(), convert(expr.dtype(), operands[0]));
    if (is_float(from)) return fitted(expr.dtype(), compute_floats(expr.op(), operands.front(), operands.back()));
    return fitted(expr.dtype(), compute_integers(expr.op(), from, operands.front().value, operands.back().value));
  }

  Lifted lift_load(const Expr& expr, const Call& call) {
    const Lifted offset = lift(expr.operand(0), call);
    const Value operand(call.args[expr.payload()]);
    if (!offset || !offset->value.as_integer()) return std::nullopt;
    const std::int64_t position = offset->value.payload();
    if (!provably(0 <= offset->value && offset->value < product(operand.shape()))) return std::nullopt;
    if (const Tensor* tensor = operand.constant()) {
      if (tensor->dtype() == DType::string) return std::nullopt;
      return is_float(tensor->dtype()) ? from_real(tensor->real_at(position))
                                       : from_integer(tensor->dtype(), tensor->integer_at(position));
    }
    if (const auto known = known_integers(operand)) return from_integer(operand.dtype(), (*known)[position]);

    constexpr int deepest = 12;
    const Call* producer = Builder::current().producer(operand);
    if (producer == nullptr || depth_ == deepest) return std::nullopt;
    ++depth_;
    Lifted number = element(*producer, operand.tensor_type(), position);
    --depth_;
    return number;
  }

  Lifted lift_fold(const Expr& expr, const Call& call) {
    const Expr& variable = expr.operand(0);
    const std::int64_t extent = variable.extent().as_integer().value_or(0);
    if (extent <= 0 || extent > Dims::limit) return std::nullopt;
    const auto body_at = [&](std::int64_t i) { return substitute(expr.operand(1), {{variable, i}}); };
    Expr total = body_at(0);
    for (std::int64_t i = 1; i < extent; ++i) total = combine(static_cast<Combiner>(expr.payload()), total, body_at(i));
    return lift(total, call);
  }

  Lifted lift_choice(const Expr& expr, const Call& call) {
    const Lifted condition = lift(expr.operand(0), call);
    if (!condition) return std::nullopt;
    if (condition->value.as_integer()) return lift(expr.operand(condition->value.is(1) ? 1 : 2), call);
    const Lifted a = lift(expr.operand(1), call);
    const Lifted b = a ? lift(expr.operand(2), call) : std::nullopt;
    if (!b || a->rounded || b->rounded || !a->denominator.same_as(b->denominator)) return std::nullopt;
    return Number{select(condition->value, a->value, b->value), a->denominator};
  }

  static Lifted convert(DType dtype, const Number& x) {
    if (dtype == DType::boolean) return Number{as_condition(x.value)};
    if (is_float(dtype)) return x.rounded ? Lifted() : Number{as_index(x.value), x.denominator};
    return Number{x.denominator.is(1) ? as_index(x.value) : divide_toward_zero(x.value, x.denominator)};
  }

  static Lifted compute_integers(Op op, DType dtype, const Expr& a, const Expr& b) {
    if (dtype == DType::boolean) {
      switch (op) {
        case Op::bit_not: return Number{!a};
        case Op::bit_and: return Number{a && b};
        case Op::bit_or: return Number{a || b};
        case Op::bit_xor: return Number{as_index(a) != as_index(b)};
        case Op::equal: return Number{as_index(a) == as_index(b)};
        default: return std::nullopt;
      }
    }
    if (op == Op::min || op == Op::max || is_comparison(op)) return Number{apply(op, {a, b})};
    if (is_huge(a) || is_huge(b)) return std::nullopt;
    switch (op) {
      case Op::add:
      case Op::subtract: return Number{apply(op, {a, b})};
      case Op::multiply: return may_wrap(a * b) ? Lifted() : Number{a * b};
      case Op::negate:
      case Op::abs: return Number{apply(op, {a})};
      case Op::divide: return Number{dtype == DType::index ? a / b : divide_toward_zero(a, b)};
      case Op::remainder: return Number{select(b == 0, 0, a - divide_toward_zero(a, b) * b)};
      default: return std::nullopt;
    }
  }

  Lifted compute_floats(Op op, const Number& a, const Number& b) {
    if (op == Op::floor) return Number{a.value / a.denominator};
    if (op == Op::ceil) return Number{ceil_div(a.value, a.denominator)};
    if (op == Op::trunc) return Number{divide_toward_zero(a.value, a.denominator)};
    if (a.rounded || b.rounded || is_huge(a.denominator * b.denominator)) return std::nullopt;
    const Expr left = a.value * b.denominator;
    const Expr right = b.value * a.denominator;
    switch (op) {
      case Op::negate:
      case Op::abs: return Number{apply(op, {a.value}), a.denominator};
      case Op::multiply: return Number{a.value * b.value, a.denominator * b.denominator};
      case Op::add:
      case Op::subtract:
      case Op::min:
      case Op::max: return Number{apply(op, {left, right}), a.denominator * b.denominator};
      case Op::equal:
      case Op::less:
      case Op::less_equal: return Number{apply(op, {left, right})};
      case Op::divide: {
        if (!need(right > 0)) return std::nullopt;
        const bool exact = right.as_integer() && std::has_single_bit(static_cast<std::uint64_t>(right.payload()));
        return Number{left, right, !exact};
      }
      default: return std::nullopt;
    }
  }

  /// `number`, provided that `dtype` holds it.
  Lifted fitted(DType dtype, const Lifted& number) {
    if (!number || dtype == DType::boolean || dtype == DType::index || dtype == DType::i64) return number;
    if (dtype == DType::u64) return need(number->value >= 0) ? number : std::nullopt;
    // Narrower types overflow at ordinary sizes, where the general variant would have to take over.
    if (bits_of(dtype) < 32) return std::nullopt;
    const int bits = dtype == DType::f32 ? 23 : 31;
    const std::int64_t limit = std::int64_t{1} << bits;
    return need(number->value < limit && number->value >= (is_unsigned(dtype) ? 0 : -limit)) ? number : std::nullopt;
  }

  bool need(const Expr& condition) {
    if (!condition_.same_as(condition)) condition_ = condition_ && condition;
    return !condition_.is(0);
  }

  Expr condition_ = boolean(true);
  int depth_ = 0;
  std::int64_t steps_left_ = 64 * Dims::limit;
};

}  // namespace

std::optional<Value> fold_to_dimensions(const Call& call, const TensorType& type) {
  const auto extents = constant_extents(type.shape);
  const auto is_small = [](const Expr& count) { return provably(count <= Dims::limit); };
  if (!(is_integer(type.dtype) || type.dtype == DType::boolean) || call.op() == op_of<Dims>() || !extents ||
      !std::ranges::all_of(type.shape, is_small) || !is_small(product(type.shape))) {
    return std::nullopt;
  }
  Lifter lifter;
  std::vector<Expr> values;
  for (std::int64_t position = 0; position < product(type.shape).payload(); ++position) {
    const Lifted number = lifter.element(call, type, position);
    if (!number) return std::nullopt;
    values.push_back(as_index(number->value));
  }
  if (!try_assume(lifter.condition())) return std::nullopt;
  return dims(type.dtype, *extents, std::move(values));
}

}  // namespace isomorph
