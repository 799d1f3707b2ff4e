#pragma once

#include <string>

#include "runtime/kernel_abi.h"

namespace isomorph {

/// Throws the Error that stands for a fault.
[[noreturn]] void fail_with(Fault fault, std::string where = {});

}  // namespace isomorph
