#include "codegen/operations.h"

#include <algorithm>
#include <array>
#include <bit>

namespace isomorph::llvm_ir {
namespace {

struct DotInstruction {
  DType factors;
  DType results;
  std::array<std::string_view, 3> intrinsics;  ///< For registers of 4, 8 and 16 words.

  /// Without `sums` for one that takes none.
  Value operator()(Value a, Value b, Values sums = {}) const {
    const int bits = a.lanes * bits_of(a.dtype);
    sums.insert(sums.end(), {bitcast(a, factors), bitcast(b, factors)});
    return call({results, bits / bits_of(results)}, intrinsics.at(bits / 256), sums);
  }
};

constexpr DotInstruction vpdpbusd{
    DType::i8, DType::i32, {"x86.avx512.vpdpbusd.128", "x86.avx512.vpdpbusd.256", "x86.avx512.vpdpbusd.512"}};
constexpr DotInstruction vpdpwssd{
    DType::i16, DType::i32, {"x86.avx512.vpdpwssd.128", "x86.avx512.vpdpwssd.256", "x86.avx512.vpdpwssd.512"}};
constexpr DotInstruction vdpbf16ps{
    DType::bf16,
    DType::f32,
    {"x86.avx512bf16.dpbf16ps.128", "x86.avx512bf16.dpbf16ps.256", "x86.avx512bf16.dpbf16ps.512"}};
constexpr DotInstruction pmaddwd{
    DType::i16, DType::i32, {"x86.sse2.pmadd.wd", "x86.avx2.pmadd.wd", "x86.avx512.pmaddw.d.512"}};
constexpr DotInstruction pmaddubsw{
    DType::i8, DType::i16, {"x86.ssse3.pmadd.ub.sw.128", "x86.avx2.pmadd.ub.sw", "x86.avx512.pmaddubs.w.512"}};

/// The low (0) or high (1) half of each lane of type `lane`, extended with its sign if that type has one.
Value half_of(Value x, DType lane, int half) {
  const int bits = bits_of(lane) / 2;
  x = bitcast(x, lane);
  if (is_signed(lane)) return binary("ashr", half == 0 ? binary("shl", x, bits) : x, bits);
  return half == 0 ? binary("and", x, (1 << bits) - 1) : binary("lshr", x, bits);
}

/// In each lane, the sum of the products of its halves.
Value pair_products(Value a, DType a_lane, Value b, DType b_lane) {
  const auto product = [&](int half) {
    const Value left = half_of(a, a_lane, half);
    return binary("mul", left, half_of(b, b_lane, half));
  };
  const Value even = product(0);
  return binary("add", even, product(1));
}

Value bf16_of(Value x, int half) {
  return bitcast(half == 0 ? binary("shl", x, 16) : binary("and", x, 0xffff0000U), DType::f32);
}

/// The operands each fill one register.
Value register_dot(const Cpu& cpu, Dot kind, Value sums, Value a, Value b) {
  const bool has_vnni = cpu.has("avx512vnni") || (cpu.has("avxvnni") && sums.lanes <= 8);
  switch (kind) {
    case Dot::bytes:
      if (has_vnni) return vpdpbusd(a, b, {sums});
      // pmaddubsw would saturate.
      for (const int half : {0, 1}) {
        const Value left = half_of(a, DType::u16, half);
        sums = register_dot(cpu, Dot::shorts, sums, left, half_of(b, DType::i16, half));
      }
      return sums;
    case Dot::small_bytes: {
      const Value halves = bitcast(sums, DType::i16);
      const Value products = cpu.has("ssse3") ? pmaddubsw(a, b) : pair_products(a, DType::u16, b, DType::i16);
      return bitcast(binary("add", halves, products), sums.dtype);
    }
    case Dot::shorts:
      if (has_vnni) return vpdpwssd(a, b, {sums});
      return binary("add", sums, cpu.has("sse2") ? pmaddwd(a, b) : pair_products(a, DType::i32, b, DType::i32));
    case Dot::bf16: break;
  }
  if (cpu.has("avx512bf16")) return vdpbf16ps(a, b, {sums});
  // The products are exact, so the order of the additions is all that matters.
  for (const int half : {1, 0}) sums = call(sums, "fmuladd", {bf16_of(a, half), bf16_of(b, half), sums});
  return sums;
}

}  // namespace

Value dot(const Cpu& cpu, Dot kind, const Values& operands) {
  const int lanes = operands[0].lanes;
  const int widest = cpu.has("avx512bw") ? 16 : (cpu.has("avx2") ? 8 : 4);
  const int step = std::clamp(static_cast<int>(std::bit_ceil(static_cast<unsigned>(lanes))), 4, widest);
  return by_registers({operands[0], bitcast(operands[1], DType::i32), bitcast(operands[2], DType::i32)}, step,
                      lanes - 1,
                      [&](const Values& parts) { return register_dot(cpu, kind, parts[0], parts[1], parts[2]); });
}

}  // namespace isomorph::llvm_ir
