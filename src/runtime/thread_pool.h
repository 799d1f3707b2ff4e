#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "runtime/kernel_abi.h"

namespace isomorph {

constexpr int max_threads = 256;

/// The number of CPUs that the process may use, by its affinity and its container's quota.
int usable_threads();
/// That, or OMP_NUM_THREADS if it is less.
int default_threads();

struct Job {
  KernelFunction kernel;
  const std::int64_t* arguments;
  std::int64_t tasks;
  std::int64_t grain;  ///< A thread takes at least so many tasks at a time.
  std::byte* scratch;
  std::int64_t scratch_stride;  ///< From one thread's scratch to the next.
  int threads;                  ///< At most `tasks`, the caller included.
  std::int64_t run = 1;         ///< A share is cut only at multiples of this.
};

/// Runs `job` on the pool that the whole process shares, or on the caller alone while the pool is busy. Thread `i`
/// starts on the `i`th run of tasks, so that it meets the same data in launch after launch, and then helps the others.
Fault run_in_parallel(const Job& job);

/// Gets a range of tasks, and must not throw.
using TaskRunner = std::function<void(std::int64_t begin, std::int64_t end)>;

/// Likewise for work that is no kernel, on at most `threads` threads.
void run_in_parallel(std::int64_t tasks, std::int64_t threads, const TaskRunner& work);

}  // namespace isomorph
