#include "runtime/parse_target.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "os/cpus.h"
#include "runtime/cpu_names.h"
#include "support/bad_option.h"

namespace isomorph {
namespace {

struct Feature {
  std::string_view name;
  int level;  ///< The x86-64 level that first has it; above 4 for those that no level has.
};

constexpr auto x86_features = std::to_array<Feature>({
    {"sse2", 1},       {"sse3", 2},       {"ssse3", 2},    {"sse4.1", 2},   {"sse4.2", 2},   {"popcnt", 2},
    {"avx", 3},        {"avx2", 3},       {"bmi", 3},      {"bmi2", 3},     {"f16c", 3},     {"fma", 3},
    {"avx512f", 4},    {"avx512bw", 4},   {"avx512cd", 4}, {"avx512dq", 4}, {"avx512vl", 4}, {"avx512vbmi", 5},
    {"avx512vnni", 5}, {"avx512bf16", 5}, {"avxvnni", 5},
});
constexpr const char* x86_triple = "x86_64-unknown-linux-gnu";
constexpr const char* arm_triple = "aarch64-unknown-linux-gnu";

[[noreturn]] void unknown_target(std::string_view name) {
  bad_option(fmt::format("there is no target \"{}\"", name),
             "use host, x86-64, x86-64-v2, x86-64-v3, x86-64-v4, aarch64, or the name that LLVM has for a 64-bit "
             "x86 or ARM CPU, such as znver4 or neoverse-n1");
}

bool is_listed(std::string_view word, std::string_view list) {
  const auto is_word = [&](const auto& item) { return std::ranges::equal(item, word); };
  return std::ranges::any_of(std::views::split(list, ' '), is_word);
}

Cpu parse_cpu(std::string_view name) {
  if (name == "host") return {host_features().front() == "neon" ? arm_triple : x86_triple, host_features()};
  if (is_listed(name, arm_names)) return {arm_triple, {"neon"}};
  const auto* family =
      std::ranges::find_if(x86_families, [&](const X86Family& each) { return is_listed(name, each.names); });
  if (family == x86_families.end()) unknown_target(name);
  Cpu cpu{.triple = x86_triple};
  for (const auto& [feature, level] : x86_features) {
    if (level <= family->level || is_listed(feature, family->extras)) cpu.features.emplace_back(feature);
  }
  std::ranges::sort(cpu.features);
  return cpu;
}

Machine usual_machine(int lanes, const Cpu& cpu) {
  Machine machine{
      .lanes = lanes, .converts_f16 = cpu.has("f16c") || cpu.has("neon"), .converts_bf16 = cpu.has("avx512bf16")};
  if (cpu.has("neon")) machine.registers = 32;
  if (lanes == 16) {
    machine.registers = 32;
    machine.l2_bytes = 1 << 20;
    machine.has_byte_dots = machine.has_bf16_dots = true;
  }
  return machine;
}

}  // namespace

Target parse_target(std::string_view name) {
  const std::string_view cpu_name = name.substr(0, name.find('/'));
  const std::string_view suffix = name.substr(cpu_name.size());
  const Cpu cpu = parse_cpu(cpu_name);
  if (!suffix.empty()) {
    for (const int lanes : {4, 8, 16}) {
      if (suffix == fmt::format("/lanes={}", lanes)) return {usual_machine(lanes, cpu), cpu};
    }
    unknown_target(name);
  }

  Machine machine = usual_machine(cpu.has("avx512f") ? 16 : (cpu.has("avx") ? 8 : 4), cpu);
  machine.has_byte_dots = cpu.has(machine.lanes == 16 ? "avx512vnni" : "avxvnni");
  machine.has_bf16_dots = cpu.has("avx512bf16");
  if (cpu_name == "host") {
    if (const std::int64_t l1 = data_cache_bytes(1); l1 > 0) machine.l1_bytes = l1;
    if (const std::int64_t l2 = data_cache_bytes(2); l2 > 0) machine.l2_bytes = l2;
  }
  return {machine, cpu};
}

}  // namespace isomorph
