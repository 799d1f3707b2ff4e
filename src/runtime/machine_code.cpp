#include "runtime/machine_code.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstring>

#include "support/descriptor.h"
#include "support/error.h"
#include "support/exhaustion.h"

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
  const Descriptor file(memfd_create("isomorph-kernels", MFD_CLOEXEC));
  const bool written = file.write(bytes);
  if (written) library_ = dlopen(unique_path(file.number()).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library_ != nullptr) return;
  const std::string problem = written ? dlerror() : std::strerror(errno);
  expect_spare_memory(bytes.size() + (1 << 20));  // The loader does not say when that is the cause.
  fail({.code = ErrorCode::io,
        .cause = "the machine code cannot be loaded: " + problem,
        .remedy = "the process needs /proc, and leave to write a memory file and run code from it"});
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
