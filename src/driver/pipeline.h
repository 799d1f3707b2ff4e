#pragma once

#include <chrono>
#include <string_view>
#include <vector>

#include "bytecode/bytecode.h"
#include "driver/model.h"
#include "runtime/executable.h"

namespace isomorph {

/// Whether bf16 is both asked for and possible.
bool uses_bf16(const CompileOptions& options);

/// "import", then the passes from graph to graph.
std::vector<std::string_view> pass_names();

/// One run of the compiler. It tells the user of each stage, and times it.
class Compilation {
 public:
  explicit Compilation(const CompileOptions& options) : options_(options) {}
  Compilation(const Compilation&) = delete;
  Compilation& operator=(const Compilation&) = delete;
  ~Compilation();

  /// Ends the present stage. Stages of one name add up.
  void begin(std::string_view stage);
  std::vector<PassTime> times();

  /// From a module in normal form to an executable without a signature. See BytecodeOptions for the flag.
  Executable build(Term module, bool parameters_are_assumed);
  /// The part of `build` that is short of code generation.
  Bytecode to_bytecode(Term module, const Machine& machine, bool parameters_are_assumed);

 private:
  const CompileOptions& options_;
  std::vector<PassTime> times_;
  std::size_t present_ = 0;
  std::chrono::steady_clock::time_point since_;
};

}  // namespace isomorph
