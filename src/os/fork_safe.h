#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <thread>

#include "os/fork_barrier.h"

// Locks that a forked child never finds held by a thread that it lacks.

namespace isomorph {

/// For brief work, which a fork waits for. Its holder has a ForkBarrier, and must keep to the rules of one.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex mutex_;
};

/// The process's one such mutex for `Owner`.
template <class Owner>
ForkSafeMutex& fork_safe_mutex() {
  static constinit ForkSafeMutex mutex;
  return mutex;
}

/// For long work, which a fork does not wait for. The child finds the lock free and the work abandoned, so whatever
/// the holder changes for others it changes under a ForkBarrier.
class TurnMutex {
 public:
  void lock();
  void unlock();
  bool is_held_by_this_thread() const;

 private:
  std::atomic<std::uint32_t> holder_ = 0;  ///< The generation of its process.
  std::atomic<std::thread::id> thread_;
};

}  // namespace isomorph
