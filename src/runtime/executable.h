#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/mapped_file.h"
#include "runtime/program.h"
#include "runtime/signature.h"

namespace isomorph {

/// All that it takes to run a model.
struct Executable {
  Signature signature;
  vm::Program program;
  std::vector<Tensor> constants;
  std::string machine_code;  ///< A shared object; empty if there are no kernels.
  std::string target;
};

/// The bytecode, the schedules and the constant pool.
std::string to_string(const Executable& executable);

/// Moves the constants onto large pages, so that they no longer depend on any file.
void gather_constants(Executable& executable);

/// Passes the bytes of the executable's file to `write`, piece by piece.
void write_executable(const Executable& executable, const std::function<void(std::span<const std::byte>)>& write);
/// Its constants stay in the file. An Error if the file is damaged or of another version.
Executable read_executable(const std::shared_ptr<const MappedFile>& file);

}  // namespace isomorph
