#include "codegen/operations.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "support/error.h"

namespace isomorph::llvm_ir {
namespace {

// Floats

/// Without the hidden bit.
int mantissa_bits(Value x) { return x.dtype == DType::f32 ? 23 : 52; }
/// NaN unless it is a literal.
double known_real(Value x) { return x->literal ? std::bit_cast<double>(*x->literal) : std::nan(""); }

Value extremum(Op op, Value a, Value b) {
  // This shape is one instruction on x86. It gives `otherwise` if either is NaN.
  const auto prefer = [&](Value candidate, Value otherwise) {
    return select(compare(op == Op::min ? "olt" : "ogt", candidate, otherwise), candidate, otherwise);
  };
  if (!std::isnan(known_real(b))) return prefer(b, a);
  if (std::abs(known_real(a)) > 0) return prefer(a, b);
  return select(compare("uno", b, b), b, prefer(b, a));
}

Value clamp(Value x, double low, double high) {
  return extremum(Op::min, extremum(Op::max, x, like(x, low)), like(x, high));
}

Value to_integral(const Cpu& cpu, Op op, Value x) {
  if (cpu.has("sse4.1") || cpu.has("neon")) return call(x, op == Op::round ? "roundeven" : name_of(op), {x});
  // LLVM would call libm. Adding and removing 2^mantissa rounds to even instead.
  const Value size = call(x, "fabs", {x});
  const double limit = std::ldexp(1, mantissa_bits(x));
  Value rounded = binary("fsub", binary("fadd", size, limit), limit);
  rounded = select(compare("olt", size, limit), rounded, size);
  const auto step_if = [&](Value condition, double step) {
    rounded = select(condition, binary("fadd", rounded, step), rounded);
  };
  if (op == Op::trunc) step_if(compare("ogt", rounded, size), -1);
  rounded = call(x, "copysign", {rounded, x});
  if (op == Op::floor) step_if(compare("ogt", rounded, x), -1);
  if (op == Op::ceil) step_if(compare("olt", rounded, x), 1);
  return call(x, "copysign", {rounded, x});
}

Value fraction(const Cpu& cpu, Value x) {
  const Value whole = to_integral(cpu, Op::floor, x);
  return select(compare("une", x, whole), binary("fsub", x, whole), like(x, 0));
}

Value scale(const Cpu& cpu, Value a, Value b) {
  // For a mantissa `a`, two factors reach from zero to infinity. Adding 2^mantissa leaves the sum of their biased
  // exponents in the low bits.
  const int mantissa = mantissa_bits(a);
  const int bias = (1 << (bits_of(a.dtype) - mantissa - 2)) - 1;
  const Value exponent = clamp(to_integral(cpu, Op::floor, b), 2 - 2 * bias, 2 * bias);
  const Value biased = binary("fadd", exponent, std::ldexp(1, mantissa) + 2 * bias);
  const Value both = bitcast(biased, a.dtype == DType::f32 ? DType::u32 : DType::u64);
  const Value half = binary("lshr", both, 1);
  for (const Value part : {half, binary("sub", both, half)}) {
    a = binary("fmul", a, bitcast(binary("shl", part, mantissa), a.dtype));
  }
  return a;
}

/// `fraction` or `scale`.
Value call_avx512(Op op, const Values& operands) {
  constexpr int round_down_quietly = 9;
  constexpr int current_rounding = 4;
  Listing& listing = *operands[0]->listing;
  const unsigned width = bits_of(operands[0].dtype);
  const unsigned register_bits = std::clamp(std::bit_ceil(operands[0].lanes * width), 128U, 512U);
  const int step = static_cast<int>(register_bits / width);
  const std::string name = fmt::format("x86.avx512.mask.{}.{}.{}", op == Op::scale ? "scalef" : "reduce",
                                       width == 64 ? "pd" : "ps", register_bits);
  return by_registers(operands, step, -1, [&](Values arguments) {
    if (op == Op::fraction) arguments.push_back(listing.literal({DType::i32}, round_down_quietly));
    arguments.push_back(like(arguments[0], 0));
    arguments.push_back(listing.literal({step > 8 ? DType::i16 : DType::i8}, -1));
    if (register_bits == 512) arguments.push_back(listing.literal({DType::i32}, current_rounding));
    return call(arguments[0], name, arguments);
  });
}

/// LLVM's own saturating conversions go lane by lane.
Value saturate(Value x, DType to) {
  const int bits = is_signed(to) ? bits_of(to) - 1 : bits_of(to);
  const double beyond = std::ldexp(1, bits);
  const double lowest = is_signed(to) ? -beyond : 0;
  x = select(compare("ord", x, x), x, like(x, 0));
  if (bits_of(to) < 32) return cast("trunc", cast("fptosi", clamp(x, lowest, beyond - 1), DType::i32), to);
  const Value converted = cast(is_signed(to) ? "fptosi" : "fptoui", extremum(Op::max, x, like(x, lowest)), to);
  const Value highest = x->listing->literal(converted, static_cast<std::int64_t>(~std::uint64_t{0} >> (64 - bits)));
  return select(compare("oge", x, beyond), highest, converted);
}

Value on_floats(const Cpu& cpu, Op op, const Values& operands) {
  const Value a = operands.front();
  const Value b = operands.back();
  const auto has_avx512 = [&] { return cpu.has("avx512dq") && cpu.has("avx512vl"); };
  switch (op) {
    case Op::add: return binary("fadd", a, b);
    case Op::subtract: return binary("fsub", a, b);
    case Op::multiply: return binary("fmul", a, b);
    // LLVM takes a quotient of lanes that it knows to be zero for zero, and drops a select that hides that NaN.
    case Op::divide: return binary("fdiv", a.lanes > 1 ? call(a, "arithmetic.fence", {a}) : a, b);
    case Op::min:
    case Op::max: return extremum(op, a, b);
    case Op::fma: return call(a, "fmuladd", operands);
    case Op::negate: return a->listing->define(a, "fneg", operands);
    case Op::abs: return call(a, "fabs", operands);
    case Op::equal: return compare("oeq", a, b);
    case Op::less: return compare("olt", a, b);
    case Op::less_equal: return compare("ole", a, b);
    case Op::floor:
    case Op::ceil:
    case Op::round:
    case Op::trunc: return to_integral(cpu, op, a);
    case Op::sqrt: return call(a, "sqrt", operands);
    case Op::fraction: return has_avx512() ? call_avx512(op, operands) : fraction(cpu, a);
    case Op::scale: return has_avx512() ? call_avx512(op, operands) : scale(cpu, a, b);
    default: internal_error("a kernel applies an operation to floats that is not native");
  }
}

// Integers

/// `b` is positive. The back end turns an unsigned division by a constant into a multiplication.
Value divide_down(Value a, Value b) {
  const auto divisor = static_cast<std::uint64_t>(b->literal.value_or(0));
  if (std::has_single_bit(divisor)) return binary("ashr", a, std::countr_zero(divisor));
  const Value sign = binary("ashr", a, bits_of(a.dtype) - 1);
  return binary("xor", binary("udiv", binary("xor", a, sign), b), sign);
}

Value divide(Value a, Value b) {
  if (b.dtype == DType::index && b->literal > 0) return divide_down(a, b);

  // Dividing by 0 or -1 can trap, so these multiply instead.
  Value traps = compare("eq", b, 0);
  if (is_signed(b.dtype)) traps = binary("or", traps, compare("eq", b, -1));
  const Value divisor = select(traps, like(b, 1), b);
  Value quotient;
  if (b.dtype == DType::index) {
    const Value negative = compare("slt", divisor, 0);
    const auto flip = [&](Value x) { return select(negative, binary("sub", like(x, 0), x), x); };
    quotient = divide_down(flip(a), flip(divisor));
  } else if (b.lanes > 1 && bits_of(b.dtype) <= 32 && !b->literal) {
    // Vectors divide only floats. With twice the digits, no quotient is rounded up to a whole number.
    const DType real = bits_of(b.dtype) <= 8 ? DType::f32 : DType::f64;
    const Value ratio = binary("fdiv", convert(a, real), convert(divisor, real));
    quotient = convert(
        cast(b.dtype == DType::u32 ? "fptoui" : "fptosi", ratio, b.dtype == DType::u32 ? DType::u32 : DType::i32),
        b.dtype);
  } else {
    quotient = binary(is_signed(b.dtype) ? "sdiv" : "udiv", a, divisor);
  }
  return select(traps, binary("mul", a, b), quotient);
}

Value shift(Op op, Value a, Value count) {
  const Value most = like(a, bits_of(a.dtype) - 1);
  if (op == Op::shift_right && is_signed(a.dtype)) return binary("ashr", a, call(a, "umin", {count, most}));
  const Value shifted = binary(op == Op::shift_left ? "shl" : "lshr", a, count);
  return select(compare("ule", count, most), shifted, like(a, 0));
}

Value on_integers(Op op, const Values& operands) {
  const Value a = operands.front();
  const Value b = operands.back();
  const bool sign = is_signed(b.dtype);
  const bool never_wraps = b.dtype == DType::index;
  const std::string_view add = never_wraps ? "add nsw" : "add";
  const std::string_view subtract = never_wraps ? "sub nsw" : "sub";
  const std::string_view multiply = never_wraps ? "mul nsw" : "mul";
  switch (op) {
    case Op::add: return binary(add, a, b);
    case Op::subtract: return binary(subtract, a, b);
    case Op::multiply: return binary(multiply, a, b);
    case Op::divide: return divide(a, b);
    case Op::remainder: return select(compare("eq", b, 0), b, binary("sub", a, binary(multiply, divide(a, b), b)));
    case Op::min: return call(a, sign ? "smin" : "umin", operands);
    case Op::max: return call(a, sign ? "smax" : "umax", operands);
    case Op::fma: return binary(add, binary(multiply, a, operands[1]), b);
    case Op::negate: return binary(subtract, like(a, 0), a);
    case Op::abs: return sign ? call(a, "abs", {a, a->listing->literal({DType::boolean}, 0)}) : a;
    case Op::equal: return compare("eq", a, b);
    case Op::less: return compare(sign ? "slt" : "ult", a, b);
    case Op::less_equal: return compare(sign ? "sle" : "ule", a, b);
    case Op::bit_and: return binary("and", a, b);
    case Op::bit_or: return binary("or", a, b);
    case Op::bit_xor: return binary("xor", a, b);
    case Op::bit_not: return binary("xor", a, -1);
    case Op::shift_left:
    case Op::shift_right: return shift(op, a, b);
    default: internal_error("a kernel applies an operation to integers that is only for floats");
  }
}

}  // namespace

Value compute(const Cpu& cpu, Op op, DType result, const Values& operands) {
  const Value first = operands.front();
  if (op == Op::select) return select(first, operands[1], operands[2]);
  if (op == Op::bitcast && result != DType::boolean && first.dtype != DType::boolean) return bitcast(first, result);
  if (op == Op::cast || op == Op::bitcast) return convert(first, result);
  return is_float(first.dtype) ? on_floats(cpu, op, operands) : on_integers(op, operands);
}

Value convert(Value x, DType to) {
  if (x.dtype == to) return x;
  const bool narrows = bits_of(to) < bits_of(x.dtype);
  if (to == DType::boolean) return compare(is_float(x.dtype) ? "une" : "ne", x, 0);
  if (is_float(x.dtype)) return is_float(to) ? cast(narrows ? "fptrunc" : "fpext", x, to) : saturate(x, to);
  if (is_float(to)) return cast(is_signed(x.dtype) ? "sitofp" : "uitofp", x, to);
  return cast(narrows ? "trunc" : (is_signed(x.dtype) ? "sext" : "zext"), x, to);
}

}  // namespace isomorph::llvm_ir
