#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cache/disk_cache.h"
#include "commands.h"
#include "report.h"

namespace isomorph::cli {

int cache(const Arguments& arguments) {
  if (arguments.action == "clear") clear_cache();
  const auto [folder, limit, parts] = cache_usage();
  const auto megabytes = [](std::int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); };
  Json report{{"folder", folder}, {"limit_bytes", limit}};
  if (!arguments.json) print_line(fmt::format("{}, limited to {:.0f} MB", printable(folder), megabytes(limit)));
  for (const auto& [name, entries, bytes] : parts) {
    report[name] = {{"entries", entries}, {"bytes", bytes}};
    if (!arguments.json) print_line(fmt::format("{:>8} {:8}{:>10.1f} MB", entries, name, megabytes(bytes)));
  }
  if (arguments.json) print_json(report);
  return 0;
}

}  // namespace isomorph::cli
