#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace isomorph {

/// Those features of this CPU that kernels can use, by LLVM's names and sorted. Any maker's CPU is asked alike.
const std::vector<std::string>& host_features();
/// Of this CPU's cache at level 1 or 2, if the system tells it.
std::optional<std::int64_t> data_cache_bytes(int level);

}  // namespace isomorph
