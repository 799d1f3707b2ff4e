#include "os/cpus.h"

#if defined(__x86_64__)
#include <cpuid.h>      // NOLINT(portability-restrict-system-includes): the compiler's own.
#include <immintrin.h>  // NOLINT(portability-restrict-system-includes): the compiler's own.
#endif

#include <algorithm>

namespace isomorph {
namespace {

#if defined(__x86_64__)

struct Leaf {
  /// All zeros if the CPU has no such leaf.
  Leaf(unsigned number, unsigned part) { __get_cpuid_count(number, part, &eax, &ebx, &ecx, &edx); }
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

/// Which registers the system keeps when it switches threads.
[[gnu::target("xsave")]] unsigned saved_registers() { return _xgetbv(0); }

std::vector<std::string> read_features() {
  constexpr unsigned ymm = 0x06;
  constexpr unsigned zmm = 0xe6;
  const Leaf basic(1, 0);
  const Leaf extended(7, 0);
  const unsigned later = extended.eax >= 1 ? Leaf(7, 1).eax : 0;
  const unsigned saved = (basic.ecx & bit_OSXSAVE) != 0 ? saved_registers() : 0;

  // A hypervisor can hide a feature and show one that builds on it, but LLVM would then use both.
  std::vector<std::string> features{"sse2"};
  const auto add = [&](const char* name, unsigned bit, bool has_basis = true) {
    if (bit != 0 && has_basis) features.emplace_back(name);
    return bit != 0 && has_basis;
  };
  add("popcnt", basic.ecx & bit_POPCNT);
  add("bmi", extended.ebx & bit_BMI);
  add("bmi2", extended.ebx & bit_BMI2);
  const bool sse3 = add("sse3", basic.ecx & bit_SSE3);
  const bool ssse3 = add("ssse3", basic.ecx & bit_SSSE3, sse3);
  const bool sse41 = add("sse4.1", basic.ecx & bit_SSE4_1, ssse3);
  const bool sse42 = add("sse4.2", basic.ecx & bit_SSE4_2, sse41);
  const bool avx = add("avx", basic.ecx & bit_AVX, sse42 && (saved & ymm) == ymm);
  const bool f16c = add("f16c", basic.ecx & bit_F16C, avx);
  const bool fma = add("fma", basic.ecx & bit_FMA, avx);
  const bool avx2 = add("avx2", extended.ebx & bit_AVX2, avx);
  add("avxvnni", later & bit_AVXVNNI, avx2);
  const bool avx512 = add("avx512f", extended.ebx & bit_AVX512F, avx2 && fma && f16c && (saved & zmm) == zmm);
  add("avx512cd", extended.ebx & bit_AVX512CD, avx512);
  add("avx512dq", extended.ebx & bit_AVX512DQ, avx512);
  add("avx512vl", extended.ebx & bit_AVX512VL, avx512);
  add("avx512vnni", extended.ecx & bit_AVX512VNNI, avx512);
  const bool bytes = add("avx512bw", extended.ebx & bit_AVX512BW, avx512);
  add("avx512vbmi", extended.ecx & bit_AVX512VBMI, bytes);
  add("avx512bf16", later & bit_AVX512BF16, bytes);
  std::ranges::sort(features);
  return features;
}

#else

std::vector<std::string> read_features() { return {"neon"}; }

#endif

}  // namespace

const std::vector<std::string>& host_features() {
  static const auto* const features =
      new std::vector<std::string>(read_features());  // Threads may outlive static destructors.
  return *features;
}

}  // namespace isomorph
