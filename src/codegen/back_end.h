#pragma once

#include <span>
#include <string>

#include "support/target.h"

namespace isomorph {

/// All that is asked of LLVM. It lies in a shared module of its own, so that a cached start never loads it.
/// Both are thread-safe, give the same bytes for the same arguments, and throw Error.
struct BackEnd {
  /// The ELF object for what `print_llvm_ir` wrote.
  std::string (*compile)(const std::string& text, const Cpu& cpu);
  /// What of `cpu`, for which they were compiled, the objects need.
  Cpu (*needs)(std::span<const std::string> objects, const Cpu& cpu);
};

/// The module's file name, and its one exported symbol, which is a `const BackEnd`.
inline constexpr const char* back_end_file = "libisomorph_codegen.so";
inline constexpr const char* back_end_symbol = "isomorph_back_end";

}  // namespace isomorph
