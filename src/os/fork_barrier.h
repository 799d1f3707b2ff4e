#pragma once

#include <cstdint>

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

}  // namespace isomorph
