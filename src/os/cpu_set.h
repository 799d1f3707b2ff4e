#pragma once

#include <sched.h>

#include <thread>

namespace isomorph {

/// CPUs that a thread may run on. Linux keeps a set for each thread and none for the process; as `taskset` does, we
/// take the main thread's for that. A set is empty if the system does not tell it.
class CpuSet {
 public:
  /// Those of the main thread and of the calling one.
  static CpuSet usable();
  /// Where a team of `threads` belongs, whichever thread starts it: on the main thread's CPUs. If those are too few,
  /// that thread was only pinned, and the team also gets the caller's and those that the process had at first.
  static CpuSet for_team(int threads);

  int count() const;
  bool operator==(const CpuSet& other) const;
  void confine(std::thread::native_handle_type thread) const;
  void confine_this_thread() const;

 private:
  static CpuSet of_thread(int id);
  CpuSet operator|(const CpuSet& other) const;

  static const CpuSet at_first_;
  cpu_set_t cpus_{};
};

}  // namespace isomorph
