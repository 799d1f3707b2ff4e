#include "own_folder.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <bit>
#include <cstdlib>
#include <filesystem>

namespace isomorph::cli {

void know_own_folder(char** words) {
  constexpr const char* variable = "LD_ORIGIN_PATH";
  // The loader takes the variable away from a privileged program.
  if (access("/proc/self/exe", F_OK) == 0 || std::getenv(variable) != nullptr || getauxval(AT_SECURE) != 0) return;
  std::error_code problem;
  const auto program = std::filesystem::canonical(std::bit_cast<const char*>(getauxval(AT_EXECFN)), problem);
  if (!problem && setenv(variable, program.parent_path().c_str(), 1) == 0) execv(program.c_str(), words);
}

}  // namespace isomorph::cli
