// A .iso file, up to where its machine code would be loaded. From there on it is trusted: see docs/file-format.md.

#include <cstring>
#include <string>

#include "harness.h"
#include "runtime/executable_file.h"
#include "runtime/host.h"
#include "support/error.h"

namespace isomorph {
namespace {

/// With its size and checksum put right, which no mutation would do. The file is shorter than one piece.
std::string sealed(std::string_view file) {
  constexpr std::size_t size_offset = 16;
  std::string content(file.substr(0, file.size() - sizeof(Digest)));
  const std::uint64_t size = file.size();
  std::memcpy(&content[size_offset], &size, sizeof size);
  const Digest piece = digest_of(bytes_of(content));
  const Digest checksum = digest_of(std::as_bytes(std::span(&piece, 1)));
  return content.append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
}

}  // namespace

void read_file(std::string_view file) {
  // One size in sixteen stays as it is, so that the checks of size and checksum get their turn.
  const bool seals = file.size() >= 48 && file.size() % 16 != 1;
  const std::vector<Executable> executables = read_executables(bytes_of(seals ? sealed(file) : std::string(file)), 1);
  write_executables(executables, [](std::span<const std::byte> /*piece*/) {});
  for (const Executable& executable : executables) {
    const Signature& signature = executable.signature;
    for (const auto* values : {&signature.inputs, &signature.outputs, &signature.overridable}) {
      for (const ValueInfo& value : *values) to_string(value);
    }
    require_host(executable.cpu);
  }
}

}  // namespace isomorph
