#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace isomorph {

/// One kernel launch or builtin call.
struct ProfileEvent {
  const void* site;  ///< The same for each run of one place in the program.
  const std::string* method;
  const std::vector<std::string>* origins;
  std::chrono::steady_clock::time_point start;
  std::chrono::nanoseconds duration;
  std::int64_t flops = 0;
  std::int64_t bytes = 0;
  std::int64_t tasks = 1;
  int threads = 1;
};

/// What it points to lives as long as the model.
using Profile = std::vector<ProfileEvent>;

}  // namespace isomorph
