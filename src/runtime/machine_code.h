#pragma once

#include <string>

#include "runtime/kernel_abi.h"

namespace isomorph {

/// A shared object, loaded from memory.
class MachineCode {
 public:
  /// Empty `bytes` hold no kernels.
  explicit MachineCode(const std::string& bytes);
  MachineCode(const MachineCode&) = delete;
  MachineCode& operator=(const MachineCode&) = delete;
  ~MachineCode();

  KernelFunction kernel(const std::string& symbol) const;

 private:
  void* library_ = nullptr;
};

}  // namespace isomorph
