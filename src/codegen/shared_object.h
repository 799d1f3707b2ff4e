#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/elf.h"

namespace isomorph {

/// Writes the least ELF shared object that the system's tools take. Each byte's address is its offset.
class SharedObjectWriter {
 public:
  explicit SharedObjectWriter(std::uint16_t machine);

  /// Each gives the address. All constants come before any code.
  std::uint64_t append(std::string_view bytes, std::uint64_t alignment);
  std::uint64_t add_code(std::string_view bytes);
  void export_function(std::string_view name, std::uint64_t address, std::uint64_t size);
  char* at(std::int64_t address) { return &bytes_[address]; }

  std::string finish() &&;

 private:
  std::uint16_t machine_;
  std::string bytes_;
  std::uint64_t code_start_ = 0;
  std::string names_;
  std::vector<elf::Symbol> exports_{elf::Symbol{}};  ///< The first is null.
};

}  // namespace isomorph
