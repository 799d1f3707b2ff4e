#include "os/descriptor.h"

#include <unistd.h>

namespace isomorph {

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::string Descriptor::path() const { return "/proc/self/fd/" + std::to_string(number_); }

bool Descriptor::write(std::string_view bytes) const {
  if (number_ < 0) return false;
  while (!bytes.empty()) {
    const ssize_t count = ::write(number_, bytes.data(), bytes.size());
    if (count < 0) return false;
    bytes.remove_prefix(count);
  }
  return true;
}

}  // namespace isomorph
