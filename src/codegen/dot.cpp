#include "codegen/dot.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <algorithm>
#include <array>
#include <bit>

namespace isomorph {
namespace {

using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

/// One instruction, for registers of 4, 8 and 16 words.
using Widths = std::array<intrinsic::ID, 3>;

constexpr Widths vpdpbusd{intrinsic::x86_avx512_vpdpbusd_128, intrinsic::x86_avx512_vpdpbusd_256,
                          intrinsic::x86_avx512_vpdpbusd_512};
constexpr Widths vpdpwssd{intrinsic::x86_avx512_vpdpwssd_128, intrinsic::x86_avx512_vpdpwssd_256,
                          intrinsic::x86_avx512_vpdpwssd_512};
constexpr Widths vdpbf16ps{intrinsic::x86_avx512bf16_dpbf16ps_128, intrinsic::x86_avx512bf16_dpbf16ps_256,
                           intrinsic::x86_avx512bf16_dpbf16ps_512};
constexpr Widths pmaddwd{intrinsic::x86_sse2_pmadd_wd, intrinsic::x86_avx2_pmadd_wd,
                         intrinsic::x86_avx512_pmaddw_d_512};
constexpr Widths pmaddubsw{intrinsic::x86_ssse3_pmadd_ub_sw_128, intrinsic::x86_avx2_pmadd_ub_sw,
                           intrinsic::x86_avx512_pmaddubs_w_512};

/// A dot product on operands that each fill one register.
class RegisterDot {
 public:
  RegisterDot(llvm::IRBuilder<>& builder, const Cpu& cpu, int words) : builder_(builder), cpu_(cpu), words_(words) {}

  Value* operator()(Dot kind, Value* sums, Value* a, Value* b) {
    const bool has_vnni = cpu_.has("avx512vnni") || (cpu_.has("avxvnni") && words_ <= 8);
    switch (kind) {
      case Dot::bytes:
        if (has_vnni) return call(vpdpbusd, {sums, a, b});
        // pmaddubsw would saturate.
        for (const int half : {0, 1}) {
          Value* left = byte_of(a, half);
          sums = (*this)(Dot::shorts, sums, left, signed_byte_of(b, half));
        }
        return sums;
      case Dot::small_bytes: {
        Value* halves = as_shorts(sums);
        return as_words(builder_.CreateAdd(halves, pair_products(a, b)));
      }
      case Dot::shorts: return has_vnni ? call(vpdpwssd, {sums, a, b}) : builder_.CreateAdd(sums, short_products(a, b));
      case Dot::bf16: break;
    }
    if (cpu_.has("avx512bf16")) return call(vdpbf16ps, {sums, a, b});
    // The products are exact, so the order of the additions is all that matters.
    for (const int half : {1, 0}) {
      sums =
          builder_.CreateIntrinsic(intrinsic::fmuladd, {sums->getType()}, {bf16_of(a, half), bf16_of(b, half), sums});
    }
    return sums;
  }

 private:
  Value* as_vector(Value* x, llvm::Type* element) {
    const auto lanes = static_cast<unsigned>(words_) * 32 / element->getScalarSizeInBits();
    return builder_.CreateBitCast(x, llvm::FixedVectorType::get(element, lanes));
  }
  Value* as_words(Value* x) { return as_vector(x, builder_.getInt32Ty()); }
  Value* as_shorts(Value* x) { return as_vector(x, builder_.getInt16Ty()); }

  Value* byte_of(Value* x, int half) {
    return half == 0 ? builder_.CreateAnd(as_shorts(x), 0xff) : builder_.CreateLShr(as_shorts(x), 8);
  }
  Value* signed_byte_of(Value* x, int half) {
    return builder_.CreateAShr(half == 0 ? builder_.CreateShl(as_shorts(x), 8) : as_shorts(x), 8);
  }
  Value* bf16_of(Value* x, int half) {
    return as_vector(half == 0 ? builder_.CreateShl(x, 16) : builder_.CreateAnd(x, 0xffff0000U), builder_.getFloatTy());
  }

  Value* short_products(Value* a, Value* b) {
    if (cpu_.has("sse2")) return call(pmaddwd, {a, b});
    const auto short_of = [&](Value* x, int half) {
      return builder_.CreateAShr(half == 0 ? builder_.CreateShl(as_words(x), 16) : as_words(x), 16);
    };
    const auto product = [&](int half) {
      Value* left = short_of(a, half);
      return builder_.CreateMul(left, short_of(b, half));
    };
    Value* even = product(0);
    return builder_.CreateAdd(even, product(1));
  }

  Value* pair_products(Value* a, Value* b) {
    if (cpu_.has("ssse3")) return call(pmaddubsw, {a, b});
    const auto product = [&](int half) {
      Value* left = byte_of(a, half);
      return builder_.CreateMul(left, signed_byte_of(b, half));
    };
    Value* even = product(0);
    return builder_.CreateAdd(even, product(1));
  }

  Value* call(const Widths& widths, Values operands) {
    const intrinsic::ID id = widths.at(words_ / 8);
    const llvm::FunctionType* type = intrinsic::getType(builder_.getContext(), id);
    llvm::SmallVector<Value*, 3> arguments;
    for (Value* operand : operands) {
      arguments.push_back(builder_.CreateBitCast(operand, type->getParamType(arguments.size())));
    }
    return builder_.CreateIntrinsic(id, arguments);
  }

  llvm::IRBuilder<>& builder_;
  const Cpu& cpu_;
  int words_;
};

}  // namespace

Value* emit_dot(llvm::IRBuilder<>& builder, const Cpu& cpu, Dot kind, Values operands) {
  Arithmetic arithmetic(builder, cpu);
  const int lanes = lanes_of(operands[0]);
  const int widest = cpu.has("avx512bw") ? 16 : (cpu.has("avx2") ? 8 : 4);
  const int step = std::clamp(static_cast<int>(std::bit_ceil(static_cast<unsigned>(lanes))), 4, widest);
  Value* a = builder.CreateBitCast(operands[1], arithmetic.type_of(DType::i32, lanes));
  Value* b = builder.CreateBitCast(operands[2], a->getType());

  llvm::SmallVector<Value*> pieces;
  for (int first = 0; first < lanes; first += step) {
    llvm::SmallVector<int, 16> pattern;
    for (int lane = first; lane < first + step; ++lane) pattern.push_back(std::min(lane, lanes - 1));
    llvm::SmallVector<Value*, 3> parts{operands[0], a, b};
    for (Value*& part : parts) part = step == lanes ? part : arithmetic.shuffle(part, part, pattern);
    pieces.push_back(RegisterDot(builder, cpu, step)(kind, parts[0], parts[1], parts[2]));
  }
  Value* joined = pieces.size() == 1 ? pieces[0] : llvm::concatenateVectors(builder, pieces);
  return step == lanes ? joined : arithmetic.shuffle(joined, joined, llvm::createSequentialMask(0, lanes, 0));
}

}  // namespace isomorph
