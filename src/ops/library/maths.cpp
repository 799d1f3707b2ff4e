#include "ops/library/maths.h"

#include <numbers>

#include "ops/library/activations.h"
#include "ops/library/parts.h"
#include "support/narrow_float.h"

namespace isomorph {
namespace {

/// Exact, by repeated squaring. A negative exponent gives 1 / base^-exponent, rounded toward zero.
Value integer_power(const Value& base, const Value& exponent) {
  // From 64 on, every base but 0, 1 and -1 overflows, and for those only the parity matters.
  constexpr int bits = 6;
  const Value count = cast(DType::i64, exponent);
  const Value bit = scalar(DType::i64, 1);
  const Value negative = less(count, 0);
  const Value extreme = negative | less((1 << bits) - 1, count);
  Value rest = select(extreme, (count & bit) + ((1 << bits) - 2), count);
  Value square = base;
  Value result = scalar(base.dtype(), 1);
  for (int step = 0; step < bits; ++step) {
    const Value odd = equal(rest & bit, 1);
    result = select(odd, result * square, result);
    square = square * square;
    rest = apply(Op::shift_right, {rest, bit});
  }
  return select(negative & less(1, abs(base)), scalar(base.dtype(), 0), result);
}

/// The cheap forms, which agree with pow at zeros and infinities too.
Value constant_power(const Value& x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  if (!is_float(x.dtype())) return {};
  if (exponent == -1) return 1 / x;
  if (exponent != 0.5) return {};
  const Value root = abs(sqrt(x));
  return select(equal(x, -HUGE_VAL), scalar(x.dtype(), HUGE_VAL), root);
}

/// A number of the sign of `x` that is not zero.
Value with_signed_zero(const Value& x) { return select(equal(x, 0), 1 / x, x); }

}  // namespace

Value add_all(const Values& terms, std::optional<double> divisor) {
  if (terms.empty()) bad_argument("there is nothing to add");
  Value total = widened(terms[0]);
  for (const Value& next : std::span(terms).subspan(1)) {
    expect_same_dtype(terms[0].tensor_type(), next.tensor_type());
    total = total + widened(next);
  }
  return cast(terms[0].dtype(), divisor ? total / *divisor : total);
}

Value floor_modulo(const Value& a, const Value& b) {
  const Value remainder = apply(Op::remainder, {a, b});
  if (is_unsigned(a.dtype())) return remainder;
  const Value downward = less(b, 0);
  const Value is_zero = equal(remainder, 0);
  const Value has_sign = equal(less(remainder, 0), downward);
  const Value zero = select(downward, scalar(a.dtype(), -0.0), scalar(a.dtype(), 0));
  return select(is_zero, zero, select(has_sign, remainder, remainder + b));
}

Value power(const Value& base, const Value& exponent) {
  const Tensor* fixed = exponent.constant();
  const bool is_scalar = fixed != nullptr && fixed->count() == 1 && fixed->dtype() != DType::string;
  if (is_scalar) {
    if (const Value cheap = constant_power(widened(base), fixed->real_at(0))) {
      return reshape(cast(base.dtype(), cheap), broadcast_shape(base.shape(), exponent.shape()));
    }
  }
  if (is_integer(base.dtype()) && is_integer(exponent.dtype())) return integer_power(base, exponent);
  const bool is_small = is_scalar && std::abs(fixed->real_at(0)) <= 1 << 24 && is_integer(exponent.dtype());
  const bool fits_f32 =
      accumulator_of(base.dtype()) == DType::f32 && (is_small || accumulator_of(exponent.dtype()) == DType::f32);
  const DType wide = fits_f32 ? DType::f32 : DType::f64;
  return cast(base.dtype(), apply(Op::pow, {cast(wide, base), cast(wide, exponent)}));
}

Value logarithm(const Value& x) {
  const auto behind = [](const Call* call, std::size_t operand) {
    return Builder::current().producer(Value(call->args[operand]));
  };
  const auto applies = [](const Call* call, Op op) { return call != nullptr && call->op() == elementwise_op(op); };
  const Call* total = Builder::current().producer(x);
  const auto sum = match<Reduce>(total);
  if (!sum || sum->combiner != Combiner::sum || !applies(behind(total, 0), Op::exp)) return log(x);
  const Call* weights = behind(total, 0);
  const Call* shifted = behind(weights, 0);
  const Call* shift = applies(shifted, Op::subtract) ? behind(shifted, 1) : nullptr;
  const auto largest = match<Reduce>(shift);
  const bool is_shifted =
      largest && largest->combiner == Combiner::max && largest->axes == sum->axes && shift->args[0] == shifted->args[0];
  return is_shifted ? log_of_normalizer(Value(weights->args[0]), sum->axes) : log(x);
}

Value sign(const Value& x) {
  // What is neither is a zero, which loses its sign, or NaN.
  const Value rest = abs(x);
  const Value at_most_zero = is_unsigned(x.dtype()) ? rest : select(less(x, 0), scalar(x.dtype(), -1), rest);
  return select(less(0, x), scalar(x.dtype(), 1), at_most_zero);
}

Value arctangent(const Value& y, const Value& x, Values zeros, Values turns) {
  zeros.resize(2, scalar(x.dtype(), 0));
  turns.resize(2, scalar(x.dtype(), std::numbers::pi));
  const Value is_left = less(with_signed_zero(x), zeros[0]);
  const Value is_above = less(zeros[1], with_signed_zero(y));
  // Two zeros or two infinities have no quotient.
  const Value diagonal = select(equal(is_left, is_above), scalar(x.dtype(), -1), scalar(x.dtype(), 1));
  const Value is_zero = equal(x, 0);
  const Value tie = select(is_zero, diagonal * 0.0, diagonal);
  const Value size = abs(x);
  const Value is_tie = equal(size, abs(y));
  const Value acute = apply(Op::atan, {select(is_tie, tie, y / x)});
  const Value up = acute + turns[0];
  return select(is_left, select(is_above, up, acute - turns[1]), acute);
}

Value is_nan(const Value& x) { return ~equal(x, x); }

Value is_infinite(const Value& x, bool positive, bool negative) {
  const Value wide = widened(x);
  if (!positive && !negative) return full(DType::boolean, x.shape(), 0);
  return equal(positive && negative ? abs(wide) : wide, positive ? HUGE_VAL : -HUGE_VAL);
}

Value clip(const Value& x, const Value& low, const Value& high) {
  const auto bounded = [](Op op, const Value& y, const Value& bound, double sign) {
    if (bound) return apply(op, {y, reshape(bound, {})});
    return is_float(y.dtype()) ? apply(op, {y, scalar(y.dtype(), sign * largest_finite(y.dtype()))}) : y;
  };
  return bounded(Op::min, bounded(Op::max, x, low, -1), high, 1);
}

Value as_real(const Value& x) { return is_float(x.dtype()) ? widened(x) : cast(DType::f64, x); }

Value cast_number(const Value& x, DType dtype, bool saturate) {
  if (!saturate || !is_float(dtype) || bits_of(dtype) != 8 || dtype == DType::f8e8m0) return explicit_cast(dtype, x);
  const double largest = largest_finite(dtype);
  return cast(dtype, min(max(is_float(x.dtype()) ? widened(x) : cast(DType::f32, x), -largest), largest));
}

double largest_finite(DType dtype) {
  if (dtype == DType::f64) return std::numeric_limits<double>::max();
  if (dtype == DType::f32) return std::numeric_limits<float>::max();
  return dtype == DType::f8e8m0 ? 0x1p127 : decode_narrow(dtype, format_of(dtype).largest());
}

}  // namespace isomorph
