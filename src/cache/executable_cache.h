#pragma once

#include <optional>
#include <string>

#include "import/audience.h"
#include "runtime/executable.h"

// Whole executables on disk. A key says all that went into one, but for the build of the compiler.

namespace isomorph {

std::optional<Executable> find_executable(const std::string& key, Audience audience, int threads);
void store_executable(const std::string& key, Audience audience, Executable executable);

}  // namespace isomorph
