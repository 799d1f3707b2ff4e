#include "runtime/machine_code.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>

#include "support/error.h"

namespace isomorph {
namespace {

/// The loader knows a library by its path, and would give an earlier one that had the same descriptor. So each load
/// spells the path in its own way, and no descriptor need stay open.
std::string unique_path(int descriptor) {
  static std::atomic<std::uint64_t> loads{0};
  std::string path = "/proc/self/fd/";
  for (std::uint64_t bits = ++loads; bits != 0; bits >>= 1) path += (bits & 1) != 0 ? "./" : ".//";
  return path + std::to_string(descriptor);
}

}  // namespace

MachineCode::MachineCode(const std::string& bytes) {
  if (bytes.empty()) return;
  const int descriptor = memfd_create("isomorph-kernels", MFD_CLOEXEC);
  const bool written = descriptor >= 0 && write(descriptor, bytes.data(), bytes.size()) == std::ssize(bytes);
  if (written) library_ = dlopen(unique_path(descriptor).c_str(), RTLD_NOW | RTLD_LOCAL);
  const std::string problem = library_ != nullptr ? "" : (written ? dlerror() : std::strerror(errno));
  close(descriptor);
  if (library_ != nullptr) return;
  fail({.code = ErrorCode::io,
        .cause = "the machine code cannot be loaded: " + problem,
        .remedy = "the process needs /proc, and leave to run code from a memory file"});
}

MachineCode::~MachineCode() {
  if (library_ != nullptr) dlclose(library_);
}

KernelFunction MachineCode::kernel(const std::string& symbol) const {
  void* address = dlsym(library_, symbol.c_str());
  ensure(address != nullptr, "the machine code lacks a kernel");
  return reinterpret_cast<KernelFunction>(address);
}

}  // namespace isomorph
