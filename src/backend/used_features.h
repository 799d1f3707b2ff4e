#pragma once

#include <span>
#include <string>

#include "support/target.h"

namespace isomorph {

/// `cpu`, for which `objects` were compiled, without the extensions that none of their instructions belongs to.
/// LLVM's x86 target and disassembler must be registered.
Cpu used_features(std::span<const std::string> objects, Cpu cpu);

}  // namespace isomorph
