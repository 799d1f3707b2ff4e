#include "os/pages.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <utility>

#include "os/fork_safe.h"

namespace isomorph {
namespace {

struct IdlePages {
  static constexpr std::size_t max_bytes = std::size_t{256} << 20;
  static constexpr std::size_t max_count = 256;

  void shrink_to(std::size_t limit) {
    for (; bytes > limit || kept.size() > max_count; kept.pop_back()) {
      bytes -= kept.back().size();
      dropped.push_front(kept.back().size());
    }
    dropped.resize(std::min(dropped.size(), max_count));
  }

  std::deque<Pages> kept;  ///< The latest first.
  std::size_t bytes = 0;
  std::deque<std::size_t> dropped;  ///< The sizes of those that went lately.
};

IdlePages& idle() {
  static auto* const pages = new IdlePages;
  return *pages;
}

}  // namespace

Pages take_pages(std::size_t bytes) {
  const std::scoped_lock lock(fork_safe_mutex<IdlePages>());
  const auto fits = [&](std::size_t size) { return size >= bytes && size / 2 <= bytes; };
  const auto found = std::ranges::find_if(idle().kept, fits, &Pages::size);
  if (found == idle().kept.end()) {
    // New pages replace idle ones, unless that is how these were lost: two sizes that a call needs in turn would then
    // drive each other out on every call.
    if (const auto lost = std::ranges::find_if(idle().dropped, fits); lost != idle().dropped.end()) {
      idle().dropped.erase(lost);
    } else {
      idle().shrink_to(idle().bytes - std::min(idle().bytes, bytes));
    }
    // The slack serves a tensor that grows from run to run, and costs nothing until then.
    return Pages::reserved(bytes < IdlePages::max_bytes ? bytes + bytes / 8 : bytes);
  }
  Pages pages = std::move(*found);
  idle().kept.erase(found);
  idle().bytes -= pages.size();
  return pages;
}

void give_back_pages(Pages pages) {
  const std::scoped_lock lock(fork_safe_mutex<IdlePages>());
  idle().bytes += pages.size();
  idle().kept.push_front(std::move(pages));
  idle().shrink_to(IdlePages::max_bytes);
}

void release_idle_pages() {
  const std::scoped_lock lock(fork_safe_mutex<IdlePages>());
  idle().shrink_to(0);
  idle().dropped.clear();
}

}  // namespace isomorph
