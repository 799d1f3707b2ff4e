#include "runtime/job.h"

#include <algorithm>
#include <queue>
#include <vector>

#include "support/integers.h"

namespace isomorph {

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
      const auto begun = Clock::now();
      const auto fault = static_cast<Fault>(job.kernel(job.arguments, piece->begin, piece->end, job.scratch));
      thread.time += Clock::now() - begun;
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
