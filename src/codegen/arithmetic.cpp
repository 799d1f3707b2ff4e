#include "codegen/arithmetic.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/PatternMatch.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "support/error.h"

namespace isomorph {
namespace {

using llvm::Value;
namespace intrinsic = llvm::Intrinsic;
namespace patterns = llvm::PatternMatch;

Value* real_like(const Value* x, double value) { return llvm::ConstantFP::get(x->getType(), value); }
Value* integer_like(const Value* x, std::int64_t value) { return llvm::ConstantInt::getSigned(x->getType(), value); }
unsigned width_of(const Value* x) { return x->getType()->getScalarSizeInBits(); }
/// Without the hidden bit.
int mantissa_bits(const Value* x) { return x->getType()->getFPMantissaWidth() - 1; }

}  // namespace

llvm::Type* Arithmetic::type_of(DType dtype, int lanes) const {
  llvm::Type* element = builder_.getIntNTy(bits_of(dtype));
  if (is_float(dtype)) element = dtype == DType::f32 ? builder_.getFloatTy() : builder_.getDoubleTy();
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
}

Value* Arithmetic::compute(Op op, DType result, DType operand, Values operands) {
  Value* first = operands.front();
  if (op == Op::select) return builder_.CreateSelect(first, operands[1], operands[2]);
  if (op == Op::bitcast && result != DType::boolean && operand != DType::boolean) {
    return builder_.CreateBitCast(first, type_of(result, lanes_of(first) * size_of(operand) / size_of(result)));
  }
  if (op == Op::cast || op == Op::bitcast) return convert(first, operand, result);
  return is_float(operand) ? on_floats(op, operands) : on_integers(op, operand, operands);
}

Value* Arithmetic::convert(Value* value, DType from, DType to) {
  llvm::Type* type = type_of(to, lanes_of(value));
  if (to == DType::boolean) {
    return is_float(from) ? builder_.CreateFCmpUNE(value, real_like(value, 0)) : builder_.CreateIsNotNull(value);
  }
  if (is_float(from)) return is_float(to) ? builder_.CreateFPCast(value, type) : saturate(value, to);
  if (!is_float(to)) return builder_.CreateIntCast(value, type, is_signed(from));
  return is_signed(from) ? builder_.CreateSIToFP(value, type) : builder_.CreateUIToFP(value, type);
}

Value* Arithmetic::widen(Value* value, int lanes) {
  if (!value->getType()->isVectorTy()) return builder_.CreateVectorSplat(lanes, value);
  const int present = lanes_of(value);
  if (present == lanes) return value;
  return builder_.CreateShuffleVector(value, llvm::createSequentialMask(0, present, lanes - present));
}

Value* Arithmetic::shuffle(Value* a, Value* b, llvm::ArrayRef<int> pattern) {
  const int lanes = std::max(lanes_of(a), lanes_of(b));
  llvm::SmallVector<int, 16> mask;
  for (const int lane : pattern) mask.push_back(lane < lanes_of(a) ? lane : lane - lanes_of(a) + lanes);
  a = widen(a, lanes);
  b = widen(b, lanes);
  if (mask.size() == 1) return builder_.CreateExtractElement(mask[0] < lanes ? a : b, mask[0] % lanes);
  return builder_.CreateShuffleVector(a, b, mask);
}

Value* Arithmetic::on_floats(Op op, Values operands) {
  Value* a = operands.front();
  Value* b = operands.back();
  switch (op) {
    case Op::add: return builder_.CreateFAdd(a, b);
    case Op::subtract: return builder_.CreateFSub(a, b);
    case Op::multiply: return builder_.CreateFMul(a, b);
    case Op::divide: return builder_.CreateFDiv(a, b);
    case Op::min:
    case Op::max: return extremum(op, a, b);
    case Op::fma: return builder_.CreateIntrinsic(intrinsic::fmuladd, {a->getType()}, operands);
    case Op::negate: return builder_.CreateFNeg(a);
    case Op::abs: return builder_.CreateUnaryIntrinsic(intrinsic::fabs, a);
    case Op::equal: return builder_.CreateFCmpOEQ(a, b);
    case Op::less: return builder_.CreateFCmpOLT(a, b);
    case Op::less_equal: return builder_.CreateFCmpOLE(a, b);
    case Op::floor:
    case Op::ceil:
    case Op::round:
    case Op::trunc: return to_integral(op, a);
    case Op::sqrt: return builder_.CreateUnaryIntrinsic(intrinsic::sqrt, a);
    case Op::fraction: return has_avx512() ? call_avx512(op, operands) : fraction(a);
    case Op::scale: return has_avx512() ? call_avx512(op, operands) : scale(a, b);
    default: internal_error("a kernel applies an operation to floats that is not native");
  }
}

Value* Arithmetic::extremum(Op op, Value* a, Value* b) {
  // This shape is one instruction on x86. It gives `otherwise` if either is NaN.
  const auto prefer = [&](Value* candidate, Value* otherwise) {
    const auto better = op == Op::min ? llvm::CmpInst::FCMP_OLT : llvm::CmpInst::FCMP_OGT;
    return builder_.CreateSelect(builder_.CreateFCmp(better, candidate, otherwise), candidate, otherwise);
  };
  if (patterns::match(b, patterns::m_NonNaN())) return prefer(b, a);
  if (patterns::match(a, patterns::m_NonNaN()) && patterns::match(a, patterns::m_NonZeroFP())) return prefer(a, b);
  return builder_.CreateSelect(builder_.CreateFCmpUNO(b, b), b, prefer(b, a));
}

Value* Arithmetic::clamp(Value* x, double low, double high) {
  return extremum(Op::min, extremum(Op::max, x, real_like(x, low)), real_like(x, high));
}

Value* Arithmetic::to_integral(Op op, Value* x) {
  if (cpu_.has("sse4.1") || cpu_.has("neon")) {
    constexpr std::array ids{intrinsic::floor, intrinsic::ceil, intrinsic::roundeven, intrinsic::trunc};
    return builder_.CreateUnaryIntrinsic(ids.at(static_cast<int>(op) - static_cast<int>(Op::floor)), x);
  }
  // LLVM would call libm. Adding and removing 2^mantissa rounds to even instead.
  Value* size = builder_.CreateUnaryIntrinsic(intrinsic::fabs, x);
  Value* limit = real_like(x, std::ldexp(1, mantissa_bits(x)));
  Value* rounded = builder_.CreateFSub(builder_.CreateFAdd(size, limit), limit);
  rounded = builder_.CreateSelect(builder_.CreateFCmpOLT(size, limit), rounded, size);
  const auto step_if = [&](Value* condition, double step) {
    rounded = builder_.CreateSelect(condition, builder_.CreateFAdd(rounded, real_like(x, step)), rounded);
  };
  if (op == Op::trunc) step_if(builder_.CreateFCmpOGT(rounded, size), -1);
  rounded = builder_.CreateCopySign(rounded, x);
  if (op == Op::floor) step_if(builder_.CreateFCmpOGT(rounded, x), -1);
  if (op == Op::ceil) step_if(builder_.CreateFCmpOLT(rounded, x), 1);
  return builder_.CreateCopySign(rounded, x);
}

Value* Arithmetic::fraction(Value* x) {
  Value* whole = to_integral(Op::floor, x);
  return builder_.CreateSelect(builder_.CreateFCmpUNE(x, whole), builder_.CreateFSub(x, whole), real_like(x, 0));
}

Value* Arithmetic::scale(Value* a, Value* b) {
  // For a mantissa `a`, two factors reach from zero to infinity. Adding 2^mantissa leaves the sum of their biased
  // exponents in the low bits.
  const int mantissa = mantissa_bits(a);
  const int bias = (1 << (width_of(a) - mantissa - 2)) - 1;
  Value* exponent = clamp(to_integral(Op::floor, b), 2 - 2 * bias, 2 * bias);
  Value* biased = builder_.CreateFAdd(exponent, real_like(a, std::ldexp(1, mantissa) + 2 * bias));
  Value* both = builder_.CreateBitCast(biased, a->getType()->getWithNewType(builder_.getIntNTy(width_of(a))));
  Value* half = builder_.CreateLShr(both, 1);
  for (Value* part : {half, builder_.CreateSub(both, half)}) {
    a = builder_.CreateFMul(a, builder_.CreateBitCast(builder_.CreateShl(part, mantissa), a->getType()));
  }
  return a;
}

Value* Arithmetic::call_avx512(Op op, Values operands) {
  // By element type, then by register size.
  constexpr std::array reduce{intrinsic::x86_avx512_mask_reduce_ps_128, intrinsic::x86_avx512_mask_reduce_ps_256,
                              intrinsic::x86_avx512_mask_reduce_ps_512, intrinsic::x86_avx512_mask_reduce_pd_128,
                              intrinsic::x86_avx512_mask_reduce_pd_256, intrinsic::x86_avx512_mask_reduce_pd_512};
  constexpr std::array scalef{intrinsic::x86_avx512_mask_scalef_ps_128, intrinsic::x86_avx512_mask_scalef_ps_256,
                              intrinsic::x86_avx512_mask_scalef_ps_512, intrinsic::x86_avx512_mask_scalef_pd_128,
                              intrinsic::x86_avx512_mask_scalef_pd_256, intrinsic::x86_avx512_mask_scalef_pd_512};
  constexpr int round_down_quietly = 9;
  constexpr int current_rounding = 4;

  const int lanes = lanes_of(operands[0]);
  const unsigned width = width_of(operands[0]);
  const unsigned register_bits = std::clamp(std::bit_ceil(lanes * width), 128U, 512U);
  const int step = static_cast<int>(register_bits / width);
  const auto id = (op == Op::scale ? scalef : reduce).at((width == 64 ? 3 : 0) + register_bits / 256);

  llvm::SmallVector<Value*> pieces;
  for (int first = 0; first < lanes; first += step) {
    const int present = std::min(step, lanes - first);
    llvm::SmallVector<Value*> arguments;
    for (Value* operand : operands) {
      arguments.push_back(shuffle(operand, operand, llvm::createSequentialMask(first, present, step - present)));
    }
    if (op == Op::fraction) arguments.push_back(builder_.getInt32(round_down_quietly));
    arguments.push_back(real_like(arguments[0], 0));
    arguments.push_back(llvm::Constant::getAllOnesValue(builder_.getIntNTy(std::max(step, 8))));
    if (register_bits == 512) arguments.push_back(builder_.getInt32(current_rounding));
    pieces.push_back(builder_.CreateIntrinsic(id, arguments));
  }
  Value* joined = pieces.size() == 1 ? pieces[0] : llvm::concatenateVectors(builder_, pieces);
  return shuffle(joined, joined, llvm::createSequentialMask(0, lanes, 0));
}

// LLVM's own saturating conversions go lane by lane.
Value* Arithmetic::saturate(Value* x, DType to) {
  llvm::Type* type = type_of(to, lanes_of(x));
  const int bits = bits_of(to);
  const double beyond = std::ldexp(1, is_signed(to) ? bits - 1 : bits);
  const double lowest = is_signed(to) ? -beyond : 0;
  x = builder_.CreateSelect(builder_.CreateFCmpORD(x, x), x, real_like(x, 0));
  if (bits < 32) {
    Value* wide = builder_.CreateFPToSI(clamp(x, lowest, beyond - 1), type_of(DType::i32, lanes_of(x)));
    return builder_.CreateTrunc(wide, type);
  }
  Value* raised = extremum(Op::max, x, real_like(x, lowest));
  Value* converted = is_signed(to) ? builder_.CreateFPToSI(raised, type) : builder_.CreateFPToUI(raised, type);
  const llvm::APInt highest = is_signed(to) ? llvm::APInt::getSignedMaxValue(bits) : llvm::APInt::getMaxValue(bits);
  return builder_.CreateSelect(builder_.CreateFCmpOGE(x, real_like(x, beyond)), llvm::ConstantInt::get(type, highest),
                               converted);
}

Value* Arithmetic::on_integers(Op op, DType dtype, Values operands) {
  Value* a = operands.front();
  Value* b = operands.back();
  const bool sign = is_signed(dtype);
  const bool never_wraps = dtype == DType::index;
  const auto multiply = [&](Value* x, Value* y) { return builder_.CreateMul(x, y, "", false, never_wraps); };
  switch (op) {
    case Op::add: return builder_.CreateAdd(a, b, "", false, never_wraps);
    case Op::subtract: return builder_.CreateSub(a, b, "", false, never_wraps);
    case Op::multiply: return multiply(a, b);
    case Op::divide: return divide(dtype, a, b);
    case Op::remainder:
      return builder_.CreateSelect(builder_.CreateIsNull(b), b,
                                   builder_.CreateSub(a, multiply(divide(dtype, a, b), b)));
    case Op::min: return builder_.CreateBinaryIntrinsic(sign ? intrinsic::smin : intrinsic::umin, a, b);
    case Op::max: return builder_.CreateBinaryIntrinsic(sign ? intrinsic::smax : intrinsic::umax, a, b);
    case Op::fma: return builder_.CreateAdd(multiply(a, operands[1]), b, "", false, never_wraps);
    case Op::negate: return builder_.CreateNeg(a, "", never_wraps);
    case Op::abs: return sign ? builder_.CreateBinaryIntrinsic(intrinsic::abs, a, builder_.getFalse()) : a;
    case Op::equal: return builder_.CreateICmpEQ(a, b);
    case Op::less: return sign ? builder_.CreateICmpSLT(a, b) : builder_.CreateICmpULT(a, b);
    case Op::less_equal: return sign ? builder_.CreateICmpSLE(a, b) : builder_.CreateICmpULE(a, b);
    case Op::bit_and: return builder_.CreateAnd(a, b);
    case Op::bit_or: return builder_.CreateOr(a, b);
    case Op::bit_xor: return builder_.CreateXor(a, b);
    case Op::bit_not: return builder_.CreateNot(a);
    case Op::shift_left:
    case Op::shift_right: return shift(op, dtype, a, b);
    default: internal_error("a kernel applies an operation to integers that is only for floats");
  }
}

Value* Arithmetic::divide(DType dtype, Value* a, Value* b) {
  if (dtype == DType::index && patterns::match(b, patterns::m_StrictlyPositive())) return divide_down(a, b);

  // Dividing by 0 or -1 can trap, so these multiply instead.
  Value* traps = builder_.CreateIsNull(b);
  if (is_signed(dtype)) traps = builder_.CreateOr(traps, builder_.CreateICmpEQ(b, integer_like(b, -1)));
  Value* divisor = builder_.CreateSelect(traps, integer_like(b, 1), b);
  Value* quotient = nullptr;
  if (dtype == DType::index) {
    Value* negative = builder_.CreateIsNeg(divisor);
    const auto flip = [&](Value* x) { return builder_.CreateSelect(negative, builder_.CreateNeg(x), x); };
    quotient = divide_down(flip(a), flip(divisor));
  } else {
    quotient = is_signed(dtype) ? builder_.CreateSDiv(a, divisor) : builder_.CreateUDiv(a, divisor);
  }
  return builder_.CreateSelect(traps, builder_.CreateMul(a, b), quotient);
}

/// `b` is positive. The back end turns an unsigned division by a constant into a multiplication.
Value* Arithmetic::divide_down(Value* a, Value* b) {
  const llvm::APInt* power = nullptr;
  if (patterns::match(b, patterns::m_Power2(power))) return builder_.CreateAShr(a, power->logBase2());
  Value* sign = builder_.CreateAShr(a, width_of(a) - 1);
  return builder_.CreateXor(builder_.CreateUDiv(builder_.CreateXor(a, sign), b), sign);
}

Value* Arithmetic::shift(Op op, DType dtype, Value* a, Value* count) {
  Value* most = integer_like(a, width_of(a) - 1);
  if (op == Op::shift_right && is_signed(dtype)) {
    return builder_.CreateAShr(a, builder_.CreateBinaryIntrinsic(intrinsic::umin, count, most));
  }
  Value* shifted = op == Op::shift_left ? builder_.CreateShl(a, count) : builder_.CreateLShr(a, count);
  return builder_.CreateSelect(builder_.CreateICmpULE(count, most), shifted, integer_like(a, 0));
}

}  // namespace isomorph
