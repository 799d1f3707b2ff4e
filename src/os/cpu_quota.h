#pragma once

#include <cstdint>
#include <string>

namespace isomorph {

/// The CPUs' worth of time that the process's cgroups allow it, rounded up; 0 if they set no limit.
/// `root` is the folder that holds proc and sys.
std::int64_t cpu_quota(const std::string& root = "");

}  // namespace isomorph
