#include "runtime/job.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <queue>
#include <vector>

#include "os/process.h"
#include "support/integers.h"

namespace isomorph {

void Job::fetch_code() const {
  constexpr std::size_t most_bytes = 48 << 10;
  for (std::size_t at = 0; at < std::min(code.size(), most_bytes); at += cache_line)
    __builtin_prefetch(&code[at], 0, 2);
}

Fault Job::run_alone() const {
  fetch_code();
  return static_cast<Fault>(kernel(arguments, 0, tasks, scratch));
}

void Share::deal(const Job& job, std::span<Share> shares) {
  for (int number = 0; number < job.threads; ++number) {
    shares[number].next_.store(job.tasks * number / job.threads, std::memory_order_relaxed);
    shares[number].end_ = job.tasks * (number + 1) / job.threads;
  }
}

std::optional<Piece> Share::take(const Job& job) {
  for (std::int64_t begin = next_.load(std::memory_order_relaxed); begin < end_;) {
    const std::int64_t quarter = (end_ - begin) / 4;
    const std::int64_t end = std::min(round_up(end_ - (quarter >= job.grain ? quarter : 0), job.run), end_);
    if (next_.compare_exchange_weak(begin, end, std::memory_order_relaxed)) return Piece{begin, end};
  }
  return std::nullopt;
}

Job StageJob::job() const {
  Job job = launch_;
  job.kernel = [](const std::int64_t* self, std::int64_t begin, std::int64_t end, void* scratch) {
    const auto& stage = *reinterpret_cast<const StageJob*>(self);
    const std::int64_t distance = std::bit_cast<std::intptr_t>(stage.shared_) - std::bit_cast<std::intptr_t>(scratch);
    std::memcpy(scratch, &distance, sizeof distance);
    return stage.launch_.kernel(stage.launch_.arguments, stage.first_ + begin, stage.first_ + end, scratch);
  };
  job.arguments = reinterpret_cast<const std::int64_t*>(this);
  job.tasks = tasks_;
  job.grain = std::max<std::int64_t>(launch_.grain * tasks_ / launch_.tasks, 1);
  job.threads = static_cast<int>(std::min<std::int64_t>(launch_.threads, tasks_));
  job.run = 1;
  if (first_ > launch_.tasks) job.code = {};  // The first stage has fetched it.
  return job;
}

Rehearsal rehearse(const Job& job) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::microseconds barrier(1);
  struct Thread {
    Clock::duration time;
    int number;
    int shares_done;
    auto operator<=>(const Thread&) const = default;
  };

  std::vector<Share> shares(job.threads);
  Share::deal(job, shares);
  std::priority_queue<Thread, std::vector<Thread>, std::greater<>> working;
  for (int number = 0; number < job.threads; ++number) working.push({{}, number, 0});
  Rehearsal result;
  while (!working.empty()) {
    Thread thread = working.top();
    working.pop();
    if (const auto piece = shares[(thread.number + thread.shares_done) % job.threads].take(job)) {
      // The clock is the finer measure, but also counts the time in which another program had the CPU.
      const std::int64_t spent_before = thread_nanoseconds();
      const auto begun = Clock::now();
      if (thread.time == Clock::duration()) job.fetch_code();
      const auto fault = static_cast<Fault>(job.kernel(job.arguments, piece->begin, piece->end, job.scratch));
      const Clock::duration passed = Clock::now() - begun;
      thread.time += std::min<Clock::duration>(passed, std::chrono::nanoseconds(thread_nanoseconds() - spent_before));
      result = {std::max(result.fault, fault), std::max<std::chrono::nanoseconds>(result.duration, thread.time)};
    } else {
      ++thread.shares_done;
    }
    if (thread.shares_done < job.shares_for(thread.number)) working.push(thread);
  }
  if (job.threads > 1) result.duration += barrier;
  return result;
}

}  // namespace isomorph
