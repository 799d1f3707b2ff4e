#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace isomorph {

/// The numbers that kernel generators plan for. A plan for any machine runs on any CPU.
struct Machine {
  int lanes = 8;       ///< f32 elements in a vector register.
  int registers = 16;  ///< Vector registers.
  std::int64_t l1_bytes = 32 << 10;
  std::int64_t l2_bytes = 512 << 10;
  bool has_byte_dots = false;  ///< Whether dot products of bytes are one instruction.
  bool has_bf16_dots = false;
  /// Whether one instruction converts to and from the type. These two are set only if the CPU has it.
  bool converts_f16 = false;
  bool converts_bf16 = false;
};

/// The instruction set that code is emitted for.
struct Cpu {
  std::string triple;
  std::vector<std::string> features;  ///< LLVM's names, sorted, such as "avx512f".

  bool has(std::string_view feature) const;
};

struct Target {
  Machine machine;
  Cpu cpu;

  /// Everything that generated code depends on, as one line.
  std::string describe() const;
};

}  // namespace isomorph
