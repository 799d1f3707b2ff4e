#include "os/scratch_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

namespace isomorph {
namespace {

const char* scratch_folder() {
  const char* folder = std::getenv("TMPDIR");
  return folder != nullptr ? folder : "/var/tmp";
}

}  // namespace

ScratchFile::ScratchFile() : descriptor_(open(scratch_folder(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600)) {}

bool ScratchFile::write(std::size_t offset, std::span<const std::byte> bytes) const {
  return pwrite(descriptor_.number(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) == std::ssize(bytes);
}

std::shared_ptr<const MappedFile> ScratchFile::map() const {
  return std::make_shared<const MappedFile>(File(fcntl(descriptor_.number(), F_DUPFD_CLOEXEC, 0), scratch_folder()));
}

}  // namespace isomorph
