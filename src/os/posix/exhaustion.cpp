#include "os/exhaustion.h"

#include <sys/mman.h>

namespace isomorph {

Error out_of_memory() {
  return Error({.code = ErrorCode::out_of_memory,
                .cause = "the process ran out of memory",
                .remedy = "give it more memory, or use smaller inputs or a smaller model"});
}

void expect_spare_memory(std::size_t bytes) {
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) throw out_of_memory();
  munmap(address, bytes);
}

}  // namespace isomorph
