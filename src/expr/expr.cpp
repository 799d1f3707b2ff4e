#include "expr/expr.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "expr/node.h"
#include "expr/op_table.h"
#include "expr/require_index.h"
#include "support/error.h"
#include "support/integers.h"

namespace isomorph {
namespace {

bool is_literal(const Expr& expr) {
  return expr.op() == Op::constant && (expr.dtype() == DType::index || expr.dtype() == DType::f64);
}

/// Gives literals the type of the other operands.
DType unify(Op op, std::span<Expr> operands) {
  DType dtype = DType::index;
  for (const Expr& operand : operands) {
    ensure(operand.defined(), "an operand is undefined");
    if (operand.dtype() == DType::f64) dtype = DType::f64;
  }
  if (const auto typed = std::ranges::find_if_not(operands, is_literal); typed != operands.end()) {
    dtype = typed->dtype();
  }
  for (Expr& operand : operands) {
    if (operand.dtype() == dtype) continue;
    if (!is_literal(operand)) {
      internal_error(fmt::format("{} mixes {} and {}", name_of(op), name_of(dtype), name_of(operand.dtype())));
    }
    operand = cast(dtype, operand);
  }
  return dtype;
}

template <class Number>
Expr convert_constant(DType dtype, Number value) {
  const auto real = [&](double rounded) {
    return intern(Op::constant, dtype, {}, std::bit_cast<std::int64_t>(std::isnan(rounded) ? NAN : rounded));
  };
  if (dtype == DType::boolean) return boolean(value != 0);
  if (dtype == DType::f64) return real(static_cast<double>(value));
  if (dtype == DType::f32) return real(static_cast<float>(value));
  if (!is_integer(dtype)) return {};
  if constexpr (std::is_floating_point_v<Number>) {
    // Leave saturation to those who evaluate casts.
    if (!(std::abs(value) < 0x1p62) || (value < 0 && is_unsigned(dtype))) return {};
    if (wrap_to(dtype, static_cast<std::int64_t>(value)) != static_cast<std::int64_t>(value)) return {};
  }
  return intern(Op::constant, dtype, {}, wrap_to(dtype, static_cast<std::int64_t>(value)));
}

Expr apply_to_booleans(Op op, const Expr& a, const Expr& b) {
  if (op == Op::bit_not) {
    if (a.as_integer()) return boolean(a.is(0));
    if (a.op() == Op::bit_not) return a.operand(0);
    if (a.op() == Op::less_equal && a.operand(0).dtype() == DType::index) return a.operand(1) < a.operand(0);
  } else if (op == Op::bit_and || op == Op::bit_or) {
    const std::int64_t neutral = op == Op::bit_and ? 1 : 0;
    if (a.is(neutral) || b.is(1 - neutral)) return b;
    if (b.is(neutral) || a.is(1 - neutral) || a.same_as(b)) return a;
  }
  return {};
}

Expr compare_integers(Op op, const Expr& a, const Expr& b) {
  if (!a.as_integer() || !b.as_integer()) return {};
  if (op == Op::equal) return boolean(a.same_as(b));
  const auto order = is_signed(a.dtype())
                         ? a.payload() <=> b.payload()
                         : static_cast<std::uint64_t>(a.payload()) <=> static_cast<std::uint64_t>(b.payload());
  return boolean(op == Op::less ? std::is_lt(order) : std::is_lteq(order));
}

Expr choose(Op op, std::vector<Expr> operands) {
  ensure(operands[0].dtype() == DType::boolean, "a condition must be a bool");
  const DType dtype = unify(op, std::span(operands).subspan(1));
  if (operands[0].as_integer()) return operands[operands[0].is(1) ? 1 : 2];
  if (operands[1].same_as(operands[2])) return operands[1];
  return intern(op, dtype, std::move(operands));
}

}  // namespace

Expr apply(Op op, std::vector<Expr> operands) {
  if (op == Op::select || op == Op::when) return choose(op, std::move(operands));
  const DType dtype = unify(op, operands);
  if (dtype == DType::index) return apply_to_indices(op, std::move(operands));
  const bool compares = is_comparison(op);
  Expr simpler;
  if (compares) {
    simpler = compare_integers(op, operands[0], operands[1]);
  } else if (dtype == DType::boolean) {
    simpler = apply_to_booleans(op, operands.front(), operands.back());
  }
  return simpler.defined() ? simpler : intern(op, compares ? DType::boolean : dtype, std::move(operands));
}

Expr rebuild(const Expr& original, std::vector<Expr> operands) {
  if (same(original.operands(), operands)) return original;
  switch (original.op()) {
    case Op::load: return load(original.dtype(), original.payload(), operands[0]);
    case Op::require:
      return shows_index(original)
                 ? require_index(operands[0], operands[1], original.payload(), operands[2], operands[3])
                 : require(operands[0], operands[1], original.payload());
    case Op::fold: return fold(static_cast<Combiner>(original.payload()), operands[0], operands[1]);
    case Op::cast: return cast(original.dtype(), operands[0]);
    case Op::bitcast: return bitcast(original.dtype(), operands[0]);
    default: return apply(original.op(), std::move(operands));
  }
}

Expr constant(DType dtype, const Expr& literal) { return cast(dtype, literal); }
Expr boolean(bool value) { return intern(Op::constant, DType::boolean, {}, value ? 1 : 0); }

Expr cast(DType dtype, const Expr& value) {
  if (value.dtype() == dtype) return value;
  Expr simpler;
  if (const auto real = value.as_real()) {
    simpler = convert_constant(dtype, *real);
  } else if (const auto integer = value.as_integer()) {
    simpler = value.dtype() == DType::u64 ? convert_constant(dtype, static_cast<std::uint64_t>(*integer))
                                          : convert_constant(dtype, *integer);
  } else if (value.op() == Op::cast && value.dtype() == DType::i64 && value.operand(0).dtype() == DType::index) {
    simpler = cast(dtype, value.operand(0));
  }
  return simpler.defined() ? simpler : intern(Op::cast, dtype, {value});
}

Expr bitcast(DType dtype, const Expr& value) {
  if (value.dtype() == dtype) return value;
  ensure(size_of(dtype) == size_of(value.dtype()), "a bitcast must keep the size");
  return intern(Op::bitcast, dtype, {value});
}

Expr load(DType dtype, std::int64_t input, const Expr& offset) { return intern(Op::load, dtype, {offset}, input); }
Expr select(const Expr& condition, const Expr& a, const Expr& b) { return apply(Op::select, {condition, a, b}); }
Expr when(const Expr& condition, const Expr& a, const Expr& b) { return apply(Op::when, {condition, a, b}); }

Expr require(const Expr& condition, const Expr& value, std::int64_t fault) {
  return provably(condition) ? value : intern(Op::require, value.dtype(), {condition, value}, fault);
}

Expr require_index(const Expr& condition, const Expr& value, std::int64_t fault, const Expr& index, const Expr& limit) {
  return provably(condition) ? value : intern(Op::require, value.dtype(), {condition, value, index, limit}, fault);
}

Expr fold(Combiner combiner, const Expr& variable, const Expr& body) {
  ensure(variable.extent().defined(), "a fold needs a counter");
  if (variable.extent().bounds().high <= 0) return identity(combiner, body.dtype());
  return intern(Op::fold, body.dtype(), {variable, body}, static_cast<std::int64_t>(combiner));
}

Expr identity(Combiner combiner, DType dtype) {
  if (combiner == Combiner::sum || combiner == Combiner::product) {
    return constant(dtype, combiner == Combiner::sum ? 0 : 1);
  }
  const bool largest = combiner == Combiner::min;
  if (is_float(dtype)) return constant(dtype, largest ? HUGE_VAL : -HUGE_VAL);
  if (!is_signed(dtype)) return constant(dtype, largest ? -1 : 0);
  const std::int64_t top = Interval::infinity >> (64 - bits_of(dtype));
  return constant(dtype, largest ? top : -top - 1);
}

Expr combine(Combiner combiner, const Expr& a, const Expr& b) {
  if (a.dtype() == DType::boolean) return combiner == Combiner::sum || combiner == Combiner::max ? a || b : a && b;
  switch (combiner) {
    case Combiner::sum: return a + b;
    case Combiner::product: return a * b;
    case Combiner::min: return min(a, b);
    case Combiner::max: break;
  }
  return max(a, b);
}

Expr operator+(const Expr& a, const Expr& b) { return apply(Op::add, {a, b}); }
Expr operator-(const Expr& a, const Expr& b) { return apply(Op::subtract, {a, b}); }
Expr operator*(const Expr& a, const Expr& b) { return apply(Op::multiply, {a, b}); }
Expr operator/(const Expr& a, const Expr& b) { return apply(Op::divide, {a, b}); }
Expr operator%(const Expr& a, const Expr& b) {
  return a.dtype() == DType::index && b.dtype() == DType::index ? a - a / b * b : apply(Op::remainder, {a, b});
}
Expr operator-(const Expr& a) { return apply(Op::negate, {a}); }
Expr operator==(const Expr& a, const Expr& b) { return apply(Op::equal, {a, b}); }
Expr operator!=(const Expr& a, const Expr& b) { return !(a == b); }
Expr operator<(const Expr& a, const Expr& b) { return apply(Op::less, {a, b}); }
Expr operator<=(const Expr& a, const Expr& b) { return apply(Op::less_equal, {a, b}); }
Expr operator>(const Expr& a, const Expr& b) { return b < a; }
Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }
Expr operator&&(const Expr& a, const Expr& b) { return a & b; }
Expr operator||(const Expr& a, const Expr& b) { return a | b; }
Expr operator!(const Expr& a) { return apply(Op::bit_not, {a}); }
Expr operator&(const Expr& a, const Expr& b) { return apply(Op::bit_and, {a, b}); }
Expr operator|(const Expr& a, const Expr& b) { return apply(Op::bit_or, {a, b}); }
Expr operator^(const Expr& a, const Expr& b) { return apply(Op::bit_xor, {a, b}); }
Expr operator<<(const Expr& a, const Expr& b) { return apply(Op::shift_left, {a, b}); }
Expr operator>>(const Expr& a, const Expr& b) { return apply(Op::shift_right, {a, b}); }
Expr min(const Expr& a, const Expr& b) { return apply(Op::min, {a, b}); }
Expr max(const Expr& a, const Expr& b) { return apply(Op::max, {a, b}); }
Expr clamp(const Expr& value, const Expr& low, const Expr& high) { return min(max(value, low), high); }
Expr fma(const Expr& a, const Expr& b, const Expr& c) { return apply(Op::fma, {a, b, c}); }
Expr ceil_div(const Expr& a, const Expr& b) { return (a + b - 1) / b; }

Expr product(std::span<const Expr> factors) {
  Expr result = 1;
  for (const Expr& factor : factors) result = result * factor;
  return result;
}

}  // namespace isomorph
