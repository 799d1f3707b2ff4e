#include <fmt/core.h>

#include <chrono>
#include <cstdio>
#include <optional>

#include "driver/options.h"
#include "os/process.h"

namespace isomorph {

Progress terminal_progress() {
  if (!is_stderr_a_terminal()) return {};
  using Clock = std::chrono::steady_clock;
  using std::chrono::milliseconds;
  return [due = std::optional<Clock::time_point>(), shown = false](std::string_view stage, std::int64_t done,
                                                                   std::int64_t total) mutable {
    if (stage.empty()) {
      if (shown) std::fputs("\r\033[K", stderr);
      due.reset();
      shown = false;
      return;
    }
    const auto now = Clock::now();
    if (!due) due = now + milliseconds(300);
    if (now < *due && (total > 0 || !shown)) return;
    due = now + milliseconds(50);
    shown = true;
    const std::string count = total > 0 ? fmt::format(" {}/{}", done, total) : "";
    std::fputs(fmt::format("\r\033[Kisomorph: compiling: {}{}", stage, count).c_str(), stderr);
  };
}

}  // namespace isomorph
