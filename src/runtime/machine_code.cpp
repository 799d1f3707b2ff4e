#include "runtime/machine_code.h"

#include <algorithm>

#include "os/pages.h"
#include "support/elf.h"

namespace isomorph {
namespace {

using elf::Section;

/// The code and the constants, each at its address.
std::string image_of(const elf::File& file, std::size_t file_size) {
  constexpr std::size_t most_padding = 1 << 20;
  std::string image;
  for (const Section& section : file.sections()) {
    elf::expect(section.type != Section::Type::relocations, "has relocations");
    if (section.type != Section::Type::bytes || (section.flags & Section::loaded) == 0) continue;
    const std::string_view content = file.content(section);
    elf::expect(section.address <= file_size + most_padding, "lies at an impossible address");
    image.resize(std::max<std::size_t>(image.size(), section.address + content.size()));
    image.replace(section.address, content.size(), content);
  }
  return image;
}

}  // namespace

MachineCode::MachineCode(const std::string& bytes) {
  if (bytes.empty()) return;
  const elf::File file(bytes);
  const std::string image = image_of(file, bytes.size());
  const auto exports = std::ranges::find(file.sections(), Section::Type::exports, &Section::type);
  elf::expect(exports != file.sections().end() && !image.empty(), "has no kernels");
  for (const elf::Symbol& symbol : file.entries<elf::Symbol>(*exports)) {
    if (symbol.kind != elf::Symbol::global_function) continue;
    elf::expect(symbol.section != 0 && symbol.value < image.size() && symbol.size <= image.size() - symbol.value,
                "has a kernel outside it");
    places_.emplace(file.name_of(symbol, *exports), std::pair(symbol.value, symbol.size));
  }
  image_ = executable_copy(image);
}

KernelFunction MachineCode::kernel(const std::string& symbol) const {
  return reinterpret_cast<KernelFunction>(const_cast<char*>(code(symbol).data()));
}

std::string_view MachineCode::code(const std::string& symbol) const {
  const auto found = places_.find(symbol);
  elf::expect(found != places_.end(), "lacks a kernel");
  const auto [offset, size] = found->second;
  return {image_.get() + offset, size};
}

}  // namespace isomorph
