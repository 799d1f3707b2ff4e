#pragma once

#include <array>
#include <string_view>

// The CPUs that LLVM knows, by those of their features that kernels use. A table serves because a cached start must
// not load LLVM, and tests/cpp/codegen/cpu_names_test.cpp holds it to LLVM's own. Lists are separated by spaces.

namespace isomorph {

struct X86Family {
  int level;                ///< It has all of this x86-64 level,
  std::string_view extras;  ///< and these features.
  std::string_view names;
};

inline constexpr auto x86_families = std::to_array<X86Family>({
    {1, "", "x86-64 k8 athlon64 athlon-fx opteron"},
    {1, "sse3", "nocona k8-sse3 athlon64-sse3 opteron-sse3"},
    {1, "sse3 popcnt", "amdfam10 barcelona"},
    {1, "sse3 ssse3", "core2 bonnell atom"},
    {1, "sse3 ssse3 popcnt", "btver1"},
    {1, "sse3 ssse3 sse4.1", "penryn"},
    {2, "", "x86-64-v2 nehalem corei7 westmere silvermont slm goldmont goldmont-plus tremont"},
    {2, "avx", "sandybridge corei7-avx bdver1"},
    {2, "avx f16c", "ivybridge core-avx-i"},
    {2, "avx f16c bmi", "btver2"},
    {2, "avx f16c bmi fma", "bdver2 bdver3"},
    {3, "", "x86-64-v3 haswell core-avx2 broadwell skylake bdver4 znver1 znver2 znver3"},
    {3, "avx512f avx512cd", "knl knm"},
    {3, "avxvnni",
     "alderlake raptorlake meteorlake arrowlake arrowlake-s lunarlake gracemont pantherlake wildcatlake "
     "sierraforest grandridge clearwaterforest"},
    {4, "", "x86-64-v4 skylake-avx512 skx"},
    {4, "avx512vbmi", "cannonlake"},
    {4, "avx512vnni", "cascadelake"},
    {4, "avx512vnni avx512bf16", "cooperlake"},
    {4, "avx512vnni avx512vbmi", "icelake-client icelake-server rocketlake tigerlake"},
    {4, "avx512vnni avx512vbmi avx512bf16", "znver4"},
    {4, "avx512vnni avx512vbmi avx512bf16 avxvnni",
     "znver5 sapphirerapids emeraldrapids graniterapids graniterapids-d diamondrapids novalake"},
});

/// Kernels for all of them use NEON alone.
inline constexpr std::string_view arm_names =
    "aarch64 a64fx ampere1 ampere1a ampere1b ampere1c apple-a10 apple-a11 apple-a12 apple-a13 apple-a14 apple-a15 "
    "apple-a16 apple-a17 apple-a18 apple-a19 apple-a7 apple-a8 apple-a9 apple-m1 apple-m2 apple-m3 apple-m4 apple-m5 "
    "apple-s10 apple-s4 apple-s5 apple-s6 apple-s7 apple-s8 apple-s9 c1-nano c1-premium c1-pro c1-ultra carmel "
    "cobalt-100 cortex-a320 cortex-a34 cortex-a35 cortex-a510 cortex-a520 cortex-a520ae cortex-a53 cortex-a55 "
    "cortex-a57 cortex-a65 cortex-a65ae cortex-a710 cortex-a715 cortex-a72 cortex-a720 cortex-a720ae cortex-a725 "
    "cortex-a73 cortex-a75 cortex-a76 cortex-a76ae cortex-a77 cortex-a78 cortex-a78ae cortex-a78c cortex-r82 "
    "cortex-r82ae cortex-x1 cortex-x1c cortex-x2 cortex-x3 cortex-x4 cortex-x925 cyclone exynos-m3 exynos-m4 "
    "exynos-m5 falkor fujitsu-monaka gb10 grace kryo neoverse-512tvb neoverse-e1 neoverse-n1 neoverse-n2 neoverse-n3 "
    "neoverse-v1 neoverse-v2 neoverse-v3 neoverse-v3ae olympus oryon-1 saphira thunderx thunderx2t99 thunderx3t110 "
    "thunderxt81 thunderxt83 thunderxt88 tsv110";

}  // namespace isomorph
