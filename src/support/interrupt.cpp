#include "support/interrupt.h"

#include <atomic>
#include <cstdint>
#include <ctime>

#include "support/error.h"
#include "support/fork_barrier.h"

namespace isomorph {
namespace {

std::atomic<bool (*)()> hook{nullptr};

}  // namespace

void set_interrupt_hook(bool (*requested)()) { hook = requested; }

void check_interrupt() {
  const auto requested = hook.load(std::memory_order_relaxed);
  if (requested == nullptr) return;
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  const std::int64_t milliseconds = now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
  static thread_local std::int64_t next = 0;
  if (milliseconds < next || ForkBarrier::is_raised()) return;  // The hook may wait for Python's lock.
  next = milliseconds + 50;
  if (requested()) fail({.code = ErrorCode::interrupted, .cause = "the work was stopped on request"});
}

}  // namespace isomorph
