#include "os/library.h"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <bit>
#include <cstdlib>
#include <filesystem>

#include "support/error.h"

namespace isomorph {

LibrarySymbol load_symbol(const char* library, const char* symbol, const std::string& what) {
  void* module = dlopen((std::string("$ORIGIN/") + library).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) module = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  const void* address = module != nullptr ? dlsym(module, symbol) : nullptr;
  if (Dl_info place{}; address != nullptr && dladdr(address, &place) != 0) return {address, place.dli_fname};
  fail({.code = ErrorCode::io,
        .cause = what + " cannot be loaded: " + dlerror(),
        .remedy = "build or install isomorph again"});
}

void know_own_folder(char** words) {
  // The loader learns the folder from /proc, or else from this variable, which it takes away from a privileged program.
  constexpr const char* variable = "LD_ORIGIN_PATH";
  if (access("/proc/self/exe", F_OK) == 0 || std::getenv(variable) != nullptr || getauxval(AT_SECURE) != 0) return;
  std::error_code problem;
  const auto program = std::filesystem::canonical(std::bit_cast<const char*>(getauxval(AT_EXECFN)), problem);
  if (!problem && setenv(variable, program.parent_path().c_str(), 1) == 0) execv(program.c_str(), words);
}

}  // namespace isomorph
