#include "os/process.h"

#include <unistd.h>

#include <ctime>

#include "os/host_features.h"

namespace isomorph {

std::int64_t coarse_milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

std::optional<std::int64_t> data_cache_bytes(int level) {
  const std::int64_t bytes = sysconf(level == 1 ? _SC_LEVEL1_DCACHE_SIZE : _SC_LEVEL2_CACHE_SIZE);
  return bytes > 0 ? std::optional(bytes) : std::nullopt;
}

}  // namespace isomorph
