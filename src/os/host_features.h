#pragma once

#include <string>
#include <vector>

namespace isomorph {

/// Those features of this CPU that kernels can use, by LLVM's names and sorted. Any maker's CPU is asked alike.
const std::vector<std::string>& host_features();

}  // namespace isomorph
