#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <vector>

#include "runtime/job.h"

namespace isomorph {

constexpr int max_threads = 256;

/// The number of CPUs that the process may use, by its affinity and its container's quota.
int usable_threads();
/// That, or OMP_NUM_THREADS if it is less.
int default_threads();

/// Gets a range of tasks, and must not throw.
using TaskRunner = std::function<void(std::int64_t begin, std::int64_t end)>;

struct Seat;

/// A calling thread, and the workers that it has on loan from the pool that the whole process shares. Teams that are at
/// work together divide the CPUs by the threads that each asks for, anew at each job.
class Team {
 public:
  /// Of the jobs since the last `take_tally`.
  struct Tally {
    std::int64_t tasks = 0;
    int threads = 1;                   ///< The most that one had.
    std::chrono::nanoseconds saved{};  ///< How much sooner those that were rehearsed would have ended.
  };

  explicit Team(int threads);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() { disband(); }

  /// The most that a job may ask for.
  int threads() const { return imagined_cores_ > 0 ? imagined_cores_ : threads_; }
  /// The most that a job would get now, beside the other teams at work.
  int threads_at_hand();
  /// Never throws, unless it rehearses.
  Fault run(Job job);
  /// Likewise for work that is no kernel.
  void run(std::int64_t tasks, const TaskRunner& work);
  /// Gives the workers back, until the next job.
  void disband() noexcept;

  /// From now on jobs are rehearsed for so many cores; with 0 they are run.
  void imagine(int cores) { imagined_cores_ = cores; }
  Tally take_tally();

 private:
  Fault run_together(Job job);
  void start_work();
  void forget_parents_pool() noexcept;

  int threads_;
  int cpus_;  ///< That all teams together may keep busy.
  int imagined_cores_ = 0;
  Tally tally_;
  bool is_in_job_ = false;
  bool is_at_work_ = false;
  std::uint64_t generation_ = 0;  ///< Of the pool that counts it as at work.
  std::vector<Seat*> workers_;
  std::vector<Share> shares_;
};

/// With a team of its own.
Fault run_in_parallel(const Job& job);
void run_in_parallel(std::int64_t tasks, std::int64_t threads, const TaskRunner& work);

}  // namespace isomorph
