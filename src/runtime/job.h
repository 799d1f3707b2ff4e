#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "runtime/kernel_abi.h"

// How threads divide the tasks of one launch. Thread `i` starts on the `i`th share, so that it meets the same data in
// launch after launch, and then helps with the shares after it.

namespace isomorph {

struct Job {
  KernelFunction kernel;
  const std::int64_t* arguments;
  std::int64_t tasks;
  std::int64_t grain;  ///< A thread takes at least so many tasks at a time.
  std::byte* scratch;
  std::int64_t scratch_stride;  ///< From one thread's scratch to the next.
  int threads;                  ///< At most `tasks`, the caller included.
  std::int64_t run = 1;         ///< A share is cut only at multiples of this.
  std::string_view code;        ///< The kernel's, unless the job is too short to repay fetching it.

  /// For each thread to call first. Other layers' data has pushed the code out of the caches, and a core would fetch it
  /// one miss after another.
  void fetch_code() const;
  /// All of it on this thread.
  Fault run_alone() const;
  /// How many shares a thread looks at, its own first. The caller looks at all, as a worker may not come.
  int shares_for(int thread) const { return thread == 0 || tasks / 4 >= grain * threads ? threads : 1; }
};

/// Neighbouring tasks, for one call of the kernel.
struct Piece {
  std::int64_t begin;
  std::int64_t end;
};

/// What is left of one thread's tasks, on cache lines of its own.
class alignas(128) Share {
 public:
  /// Gives each of the job's threads its share.
  static void deal(const Job& job, std::span<Share> shares);
  /// Most of what is left: few calls, and only small ones at the end. Several threads may take at once.
  std::optional<Piece> take(const Job& job);

 private:
  std::atomic<std::int64_t> next_{0};
  std::int64_t end_ = 0;
};

/// One of a launch's vm::Stages.
class StageJob {
 public:
  /// Its `tasks` are numbered from `first` on.
  StageJob(const Job& launch, std::int64_t first, std::int64_t tasks, std::byte* shared)
      : launch_(launch), first_(first), tasks_(tasks), shared_(shared) {}

  /// Valid as long as this is.
  Job job() const;

 private:
  const Job& launch_;
  std::int64_t first_;
  std::int64_t tasks_;
  std::byte* shared_;
};

struct Rehearsal {
  Fault fault = Fault::none;
  std::chrono::nanoseconds duration{};  ///< That the job would take on a core for each of its threads.
};

/// Does the whole job on this thread, in the pieces that its threads would take. Each piece is timed, and goes to the
/// thread that would be free first.
Rehearsal rehearse(const Job& job);

}  // namespace isomorph
