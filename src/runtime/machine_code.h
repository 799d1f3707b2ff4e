#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "runtime/kernel_abi.h"

namespace isomorph {

/// Loads an ELF shared object that imports nothing and has no relocations, without the system's loader.
class MachineCode {
 public:
  /// Empty `bytes` hold no kernels. An Error if they are damaged.
  explicit MachineCode(const std::string& bytes);

  KernelFunction kernel(const std::string& symbol) const;
  /// Its instructions.
  std::string_view code(const std::string& symbol) const;

 private:
  std::map<std::string, std::pair<std::uint64_t, std::uint64_t>> places_;  ///< Each kernel's offset and size.
  std::shared_ptr<const char> image_;
};

}  // namespace isomorph
