#include "os/executable_pages.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "os/descriptor.h"
#include "os/exhaustion.h"

namespace isomorph {

std::shared_ptr<const char> executable_copy(std::string_view image) {
  // Hardened services may not make written memory executable, but may map a memory file so. As for any file, the
  // system then also brings Arm's instruction cache up to date.
  const Descriptor file(memfd_create("isomorph-kernels", MFD_CLOEXEC));
  const std::size_t size = image.size();
  void* start =
      file.write(image) ? mmap(nullptr, size, PROT_READ | PROT_EXEC, MAP_PRIVATE, file.number(), 0) : MAP_FAILED;
  if (start != MAP_FAILED) return {static_cast<char*>(start), [size](char* pages) { munmap(pages, size); }};
  if (errno == ENOMEM) throw out_of_memory();
  fail({.code = ErrorCode::io,
        .cause = std::string("the machine code cannot be loaded: ") + std::strerror(errno),
        .remedy = "the process needs a free file descriptor, and leave to write a memory file and run code from it"});
}

}  // namespace isomorph
