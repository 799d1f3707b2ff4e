#include "driver/share_out.h"

#include <algorithm>
#include <atomic>
#include <future>

#include "os/cpus.h"
#include "os/fork_safe.h"
#include "support/interrupt.h"

namespace isomorph {

void share_out(std::span<const std::size_t> positions, int threads, const std::function<void(std::size_t)>& compile,
               const Progress& progress) {
  std::atomic<std::size_t> next{0};
  const auto take_turn = [&] {
    const ForkBarrier barrier;  // Before the turn is taken, so that a child finds each either done or not begun.
    const std::size_t turn = next++;
    if (turn < positions.size()) compile(positions[turn]);
  };
  const std::thread::id caller = std::this_thread::get_id();
  const CpuSet cpus = cpus_for_team(threads);
  const auto take_turns = [&] {
    const bool is_caller = std::this_thread::get_id() == caller;
    if (!is_caller) confine_this_thread(cpus);
    try {
      for (std::size_t turn = next; turn < positions.size(); turn = next) {
        if (is_caller) check_interrupt();
        if (is_caller && progress) progress("generate-code", static_cast<std::int64_t>(turn), std::ssize(positions));
        take_turn();
      }
    } catch (...) {
      next = positions.size();
      throw;
    }
  };

  // A signal handler may fork during `check_interrupt`. The child then has no helpers to wait for.
  using Helpers = std::vector<std::future<void>>;
  const auto are_here = [generation = process_generation()] { return process_generation() == generation; };
  const auto dismiss = [&](Helpers* team) {
    if (are_here()) delete team;
  };
  const std::size_t count = std::min<std::size_t>(threads, positions.size()) - 1;
  const std::unique_ptr<Helpers, decltype(dismiss)> helpers(new Helpers(count), dismiss);
  for (auto& helper : *helpers) helper = std::async(take_turns);
  take_turns();
  if (!are_here()) return;
  for (auto& helper : *helpers) helper.get();
}

}  // namespace isomorph
