#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "os/file.h"
#include "os/mapped_file.h"

namespace isomorph {

/// A file without a name under $TMPDIR, or else /var/tmp. Nobody else can open it, and it goes with its mapping.
class ScratchFile {
 public:
  ScratchFile();

  /// False if there is no room, or no such file could be made.
  bool write(std::size_t offset, std::span<const std::byte> bytes) const;
  std::shared_ptr<const MappedFile> map() const;

 private:
  Descriptor descriptor_;
};

}  // namespace isomorph
