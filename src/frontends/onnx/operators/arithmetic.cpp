// Elementwise arithmetic, comparisons and logic.

#include <array>
#include <cmath>
#include <limits>

#include "frontends/onnx/node.h"
#include "frontends/onnx/operators/arctangent.h"
#include "frontends/onnx/operators/cast.h"
#include "ops/broadcast.h"
#include "ops/library/nn.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/reduce.h"

namespace isomorph {

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

struct Direct {
  std::string_view op_type;
  std::int64_t since;
  Op op;
};

constexpr auto unary_operators = std::to_array<Direct>({
    {"Abs", 1, Op::abs},
    {"Acos", 7, Op::acos},
    {"Acosh", 9, Op::acosh},
    {"Asin", 7, Op::asin},
    {"Asinh", 9, Op::asinh},
    {"Atan", 7, Op::atan},
    {"Atanh", 9, Op::atanh},
    {"Ceil", 1, Op::ceil},
    {"Cos", 7, Op::cos},
    {"Cosh", 9, Op::cosh},
    {"Erf", 9, Op::erf},
    {"Exp", 1, Op::exp},
    {"Expm1", 29, Op::expm1},
    {"Floor", 1, Op::floor},
    {"Log1p", 29, Op::log1p},
    {"Neg", 1, Op::negate},
    {"Not", 1, Op::bit_not},
    {"Round", 11, Op::round},
    {"Sigmoid", 1, Op::sigmoid},
    {"Sin", 7, Op::sin},
    {"Sinh", 9, Op::sinh},
    {"Sqrt", 1, Op::sqrt},
    {"Tan", 7, Op::tan},
    {"Tanh", 1, Op::tanh},
    {"BitwiseNot", 18, Op::bit_not},
});

constexpr auto binary_operators = std::to_array<Direct>({
    {"Add", 1, Op::add},
    {"Sub", 1, Op::subtract},
    {"Mul", 1, Op::multiply},
    {"Div", 1, Op::divide},
    {"And", 1, Op::bit_and},
    {"Or", 1, Op::bit_or},
    {"Xor", 1, Op::bit_xor},
    {"BitwiseAnd", 18, Op::bit_and},
    {"BitwiseOr", 18, Op::bit_or},
    {"BitwiseXor", 18, Op::bit_xor},
    {"Equal", 1, Op::equal},
    {"Less", 1, Op::less},
    {"LessOrEqual", 12, Op::less_equal},
});

Value combine_inputs(Op op, const OnnxNode& node) {
  Value result = node.input(0);
  for (const Value& next : node.inputs(1)) result = apply(op, {result, next});
  return result;
}

/// Narrow floats are added in f32, where a partial sum does not overflow.
Value sum_of_inputs(const OnnxNode& node) {
  Value total = widened(node.input(0));
  for (const Value& next : node.inputs(1)) {
    expect_same_dtype(node.input(0).tensor_type(), next.tensor_type());
    total = total + widened(next);
  }
  return total;
}

/// The remainder that takes the divisor's sign.
Value floor_modulo(const Value& a, const Value& b) {
  const Value remainder = apply(Op::remainder, {a, b});
  if (is_unsigned(a.dtype())) return remainder;
  const Value downward = less(b, 0);
  const Value is_zero = equal(remainder, 0);
  const Value has_sign = equal(less(remainder, 0), downward);
  const Value zero = select(downward, scalar(a.dtype(), -0.0), scalar(a.dtype(), 0));
  return select(is_zero, zero, select(has_sign, remainder, remainder + b));
}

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
  return select(equal(x, -infinity), scalar(x.dtype(), infinity), root);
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

/// A LogSoftmax that is spelled out, with log(sum(exp(x - max(x)))) in it, is as accurate as the operator.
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

Value is_infinite(const OnnxNode& node) {
  const Value x = widened(node.input(0));
  const bool positive = node.flag("detect_positive", true);
  const bool negative = node.flag("detect_negative", true);
  if (!positive && !negative) return full(DType::boolean, x.shape(), 0);
  return equal(positive && negative ? abs(x) : x, positive ? infinity : -infinity);
}

/// A bound that is left out is the type's own, so that infinities become finite.
Value clip(const OnnxNode& node) {
  const auto bounded = [&](Op op, const Value& x, std::size_t position, double sign) {
    if (const Value bound = node.optional_input(position)) return apply(op, {x, reshape(bound, {})});
    return is_float(x.dtype()) ? apply(op, {x, scalar(x.dtype(), sign * largest_finite(x.dtype()))}) : x;
  };
  return bounded(Op::min, bounded(Op::max, node.input(0), 1, -1), 2, 1);
}

void import_arithmetic(OnnxTable& onnx) {
  for (const Direct& entry : unary_operators) {
    onnx.add(entry.op_type, Since{entry.since}, [op = entry.op](const OnnxNode& node) {
      const Value x = node.input(0);
      // Erf was once defined for integers.
      if (op == Op::erf && is_integer(x.dtype())) return cast(x.dtype(), apply(op, {cast(DType::f64, x)}));
      return apply(op, {x});
    });
  }
  for (const Direct& entry : binary_operators) {
    onnx.add(entry.op_type, Since{entry.since},
             [op = entry.op](const OnnxNode& node) { return apply(op, {node.input(0), node.input(1)}); });
  }
  onnx.add("Greater", Since{1}, [](const OnnxNode& node) { return less(node.input(1), node.input(0)); });
  onnx.add("GreaterOrEqual", Since{12}, [](const OnnxNode& node) { return less_equal(node.input(1), node.input(0)); });
  onnx.add("Where", Since{9}, [](const OnnxNode& node) {
    const Value angle = exported_atan2(node);
    return angle ? angle : select(node.input(0), node.input(1), node.input(2));
  });

  onnx.add("Sum", Since{1}, [](const OnnxNode& node) { return cast(node.input(0).dtype(), sum_of_inputs(node)); });
  onnx.add("Min", Since{1}, [](const OnnxNode& node) { return combine_inputs(Op::min, node); });
  onnx.add("Max", Since{1}, [](const OnnxNode& node) { return combine_inputs(Op::max, node); });
  onnx.add("Mean", Since{1}, [](const OnnxNode& node) {
    return cast(node.input(0).dtype(), sum_of_inputs(node) / static_cast<double>(node.input_count()));
  });

  onnx.add("Log", Since{1}, [](const OnnxNode& node) { return logarithm(node.input(0)); });
  onnx.add("Reciprocal", Since{1}, [](const OnnxNode& node) { return 1 / node.input(0); });
  onnx.add("Pow", Since{1}, [](const OnnxNode& node) { return power(node.input(0), node.input(1)); });
  onnx.add("Mod", Since{10}, [](const OnnxNode& node) {
    return node.flag("fmod") ? apply(Op::remainder, {node.input(0), node.input(1)})
                             : floor_modulo(node.input(0), node.input(1));
  });
  onnx.add("BitShift", Since{11}, [](const OnnxNode& node) {
    if (!node.has("direction")) invalid("the attribute \"direction\" is missing");
    const bool left = node.choice("direction", {"LEFT", "RIGHT"}) == 0;
    return apply(left ? Op::shift_left : Op::shift_right, {node.input(0), node.input(1)});
  });
  onnx.add("Sign", Since{9}, [](const OnnxNode& node) { return sign(node.input(0)); });
  onnx.add("IsNaN", Since{9}, [](const OnnxNode& node) { return ~equal(node.input(0), node.input(0)); });
  onnx.add("IsInf", Since{10}, is_infinite);

  onnx.add("Clip", Since{1}, [](const OnnxNode& node) {
    constexpr double largest = std::numeric_limits<float>::max();
    return min(max(node.input(0), node.real("min", -largest)), node.real("max", largest));
  });
  onnx.add("Clip", Since{11}, clip);
}

const bool registered = register_onnx(import_arithmetic);

}  // namespace

}  // namespace isomorph
