#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/builtin.h"
#include "runtime/executable.h"
#include "runtime/machine_code.h"
#include "runtime/profile.h"

namespace isomorph {

struct Destinations;

/// What a call may be given besides its inputs.
struct CallOptions {
  Profile* profile = nullptr;
  Destinations* destinations = nullptr;
};

/// A loaded executable. Several threads may call it at once. One for another CPU refuses each call.
class VirtualMachine {
 public:
  VirtualMachine(Executable executable, int threads);
  ~VirtualMachine();

  const Executable& executable() const { return executable_; }

  /// The result's tensors share memory with nothing else, unless a closure or a reference holds them, or they are
  /// the destinations.
  Object call(std::string_view function, std::span<const Object> arguments, const CallOptions& options = {}) const;
  /// Gives back the working memory that no call is using.
  void trim() const;

 private:
  class Run;

  Executable executable_;
  int threads_;
  bool runs_here_;
  MachineCode code_;
  std::vector<KernelFunction> kernels_;
  std::vector<std::string_view> kernel_code_;
  std::vector<Builtin> builtins_;
  std::vector<Object> constants_;

  mutable std::vector<std::unique_ptr<Run>> idle_;
};

}  // namespace isomorph
