#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <thread>

// What keeps a forked child from finding work half done, or a lock held by a thread that it lacks.

namespace isomorph {

/// While any thread has one, a fork waits, so that a child never finds that work half done. They may nest. The work
/// must not wait for a thread that has none, nor for Python's lock, which the thread that forks may hold.
class ForkBarrier {
 public:
  ForkBarrier() { raise(); }
  ForkBarrier(const ForkBarrier&) = delete;
  ForkBarrier& operator=(const ForkBarrier&) = delete;
  ~ForkBarrier() { lower(); }

  /// For what has no scope.
  static void raise();
  static void lower();
  /// By this thread.
  static bool is_raised();
};

/// 1 in the first process, and one more in each child than in its parent.
std::uint32_t process_generation();

/// Makes forks heed the above. The runtime calls it as it loads.
bool watch_forks();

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
