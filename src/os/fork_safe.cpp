#include "os/fork_safe.h"

namespace isomorph {
namespace {

[[maybe_unused]] const bool watching = watch_forks();

}  // namespace

void ForkSafeMutex::lock() {
  ForkBarrier::raise();
  mutex_.lock();
}

void ForkSafeMutex::unlock() {
  mutex_.unlock();
  ForkBarrier::lower();
}

void TurnMutex::lock() {
  const std::uint32_t ours = process_generation();
  while (holder_.exchange(ours) == ours) holder_.wait(ours);
  thread_.store(std::this_thread::get_id(), std::memory_order_relaxed);
}

void TurnMutex::unlock() {
  thread_.store({}, std::memory_order_relaxed);
  holder_ = 0;
  holder_.notify_one();
}

bool TurnMutex::is_held_by_this_thread() const {
  return holder_ == process_generation() && thread_ == std::this_thread::get_id();
}

}  // namespace isomorph

// A function's static variable is initialised under a lock of the C++ runtime, which a child would wait on for ever.
// The linker sends our calls for that lock here (see CMakeLists.txt), so that each initialiser has a ForkBarrier.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

int __real___cxa_guard_acquire(void* guard);
void __real___cxa_guard_release(void* guard);
void __real___cxa_guard_abort(void* guard);

int __wrap___cxa_guard_acquire(void* guard) {
  isomorph::ForkBarrier::raise();
  const int must_initialise = __real___cxa_guard_acquire(guard);
  if (must_initialise == 0) isomorph::ForkBarrier::lower();
  return must_initialise;
}

void __wrap___cxa_guard_release(void* guard) {
  __real___cxa_guard_release(guard);
  isomorph::ForkBarrier::lower();
}

void __wrap___cxa_guard_abort(void* guard) {
  __real___cxa_guard_abort(guard);
  isomorph::ForkBarrier::lower();
}
}
// NOLINTEND(bugprone-reserved-identifier)
