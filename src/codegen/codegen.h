#pragma once

#include <span>
#include <string>

#include "kernels/kernel.h"
#include "support/target.h"

namespace isomorph {

/// The entries of the code generator. It is a shared module of its own, so that a cached start never loads LLVM.
/// All are thread-safe, give the same bytes for the same arguments, and throw Error.
struct CodeGenerator {
  /// An object file that exports `kernel` as `symbol`, a KernelFunction.
  std::string (*compile)(const Kernel& kernel, const Cpu& cpu, const std::string& symbol);
  /// A shared object that depends on no other.
  std::string (*link)(std::span<const std::string> objects);
  /// What of `cpu`, for which they were compiled, the objects need.
  Cpu (*needs)(std::span<const std::string> objects, const Cpu& cpu);
};

/// The module's file name, and its one exported symbol, which is a `const CodeGenerator`.
inline constexpr const char* code_generator_file = "libisomorph_codegen.so";
inline constexpr const char* code_generator_symbol = "isomorph_code_generator";

}  // namespace isomorph
