#include "runtime/thread_pool.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstdlib>
#include <system_error>
#include <thread>
#include <utility>

#include "os/cpus.h"
#include "os/process.h"
#include "support/integers.h"

namespace isomorph {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto spin_time = std::chrono::microseconds(300);
constexpr int spins_per_yield = 512;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

/// Whether `holds` came true within a few microseconds. If not, lets a thread that shares this CPU run.
template <class Condition>
bool spin_until(const Condition& holds) {
  for (int spin = 0; spin < spins_per_yield; ++spin) {
    if (holds()) return true;
    relax();
  }
  std::this_thread::yield();
  return false;
}

enum class State : std::uint32_t { idle, parked, posted, running };

/// One thread's mailbox and share of the tasks, on cache lines of its own.
struct alignas(128) Seat {
  bool change(State from, State to) { return state.compare_exchange_strong(from, to); }

  std::atomic<State> state{State::idle};
  std::int32_t fault = 0;
  std::atomic<std::int64_t> next{0};
  std::int64_t end = 0;
  Job job{};
  std::thread::native_handle_type worker{};
};

class Pool {
 public:
  Fault run(Job job) {
    if (busy_.exchange(true, std::memory_order_acquire)) {
      return static_cast<Fault>(job.kernel(job.arguments, 0, job.tasks, job.scratch));
    }
    // Looking at the CPUs costs little beside waking a worker, and too much between one launch and the next.
    if (seated_ < job.threads || seats_[1].state.load(std::memory_order_relaxed) == State::parked) hire(job.threads);
    job.threads = std::min(job.threads, seated_);
    post(job);
    for (int number = 0; number < job.threads; ++number) work(0, seats_[number]);
    std::int32_t fault = seats_[0].fault;
    for (int number = 1; number < job.threads; ++number) fault = std::max(fault, collect(seats_[number]));
    busy_.store(false, std::memory_order_release);
    return static_cast<Fault>(fault);
  }

 private:
  /// Also keeps the workers on the process's CPUs, and not on those of whichever thread happened to start them.
  void hire(int threads) {
    const CpuSet cpus = cpus_for_team(std::max(threads, seated_));
    if (std::exchange(cpus_, cpus) != cpus) {
      for (int number = 1; number < seated_; ++number) confine(seats_[number].worker, cpus);
    }
    try {
      for (; seated_ < threads; ++seated_) {
        std::thread worker(&Pool::serve, this, seated_);
        confine(seats_[seated_].worker = worker.native_handle(), cpus);
        worker.detach();
      }
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads give the same result.
    }
  }

  void post(const Job& job) {
    for (int number = 0; number < job.threads; ++number) {
      Seat& seat = seats_[number];
      seat.job = job;
      seat.fault = 0;
      seat.next.store(job.tasks * number / job.threads, std::memory_order_relaxed);
      seat.end = job.tasks * (number + 1) / job.threads;
    }
    for (int number = 1; number < job.threads; ++number) {
      if (seats_[number].state.exchange(State::posted) == State::parked) wake_one(&seats_[number].state);
    }
  }

  /// Takes most of what is left of a share, again and again: few calls, and only small ones at the end.
  void work(int number, Seat& share) {
    Seat& own = seats_[number];
    const Job& job = own.job;
    for (std::int64_t begin = share.next.load(std::memory_order_relaxed); begin < share.end;) {
      const std::int64_t left = share.end - begin;
      const std::int64_t cut = round_up(share.end - (left / 4 >= job.grain ? left / 4 : 0), job.run);
      const std::int64_t end = std::min(cut, share.end);
      if (!share.next.compare_exchange_weak(begin, end, std::memory_order_relaxed)) continue;
      const std::int32_t fault = job.kernel(job.arguments, begin, end, job.scratch + number * job.scratch_stride);
      if (fault > own.fault) own.fault = fault;
      begin = end;
    }
  }

  /// A worker that has not started by now has nothing left to do, so nobody waits for it to wake.
  static std::int32_t collect(Seat& seat) {
    if (seat.state.load(std::memory_order_relaxed) == State::posted && seat.change(State::posted, State::idle))
      return 0;
    while (!spin_until([&] { return seat.state.load(std::memory_order_acquire) != State::running; })) {
    }
    return seat.fault;
  }

  static void await_job(Seat& seat) {
    const auto claim = [&] {
      return seat.state.load(std::memory_order_relaxed) == State::posted && seat.change(State::posted, State::running);
    };
    for (auto since = Clock::now(); !spin_until(claim);) {
      if (Clock::now() - since < spin_time || !seat.change(State::idle, State::parked)) continue;
      while (seat.state == State::parked) sleep_while(&seat.state, static_cast<std::uint32_t>(State::parked));
      since = Clock::now();
    }
  }

  [[noreturn]] void serve(int number) {
    name_this_thread("isomorph");
    Seat& seat = seats_[number];
    while (true) {
      await_job(seat);
      const Job& job = seat.job;
      const bool shares_are_split = job.tasks / 4 >= job.grain * job.threads;
      for (int step = 0; step < (shares_are_split ? job.threads : 1); ++step) {
        work(number, seats_[(number + step) % job.threads]);
      }
      seat.state.store(State::idle, std::memory_order_release);
    }
  }

  std::array<Seat, max_threads> seats_;
  std::atomic<bool> busy_{false};
  int seated_ = 1;
  CpuSet cpus_;
};

/// Never destroyed, as its workers never end. A forked child has none of them, and starts afresh.
constinit Pool* started = nullptr;
[[maybe_unused]] const bool renewing = call_in_children([] {
  if (started != nullptr) new (started) Pool;
});

/// Made on first use, which in a statically linked program can come before our own initialisers.
Pool& shared_pool() {
  static Pool* const pool = started = new Pool;
  return *pool;
}

/// A `limit` that is not positive is none.
int at_most(int threads, std::int64_t limit) {
  return limit > 0 && limit < threads ? static_cast<int>(limit) : threads;
}

}  // namespace

int usable_threads() {
  // A container sees all the host's CPUs, and threads beyond its quota would only spin it away.
  return at_most(at_most(max_threads, static_cast<std::int64_t>(usable_cpus().count())), cpu_quota());
}

int default_threads() {
  const char* wanted = std::getenv("OMP_NUM_THREADS");
  return at_most(usable_threads(), wanted != nullptr ? std::strtol(wanted, nullptr, 10) : 0);
}

Fault run_in_parallel(const Job& job) { return shared_pool().run(job); }

void run_in_parallel(std::int64_t tasks, std::int64_t threads, const TaskRunner& work) {
  threads = std::min(threads, tasks);
  if (threads < 2) return work(0, tasks);
  const auto argument = std::bit_cast<std::int64_t>(&work);
  const KernelFunction kernel = [](const std::int64_t* arguments, std::int64_t begin, std::int64_t end, void*) {
    (*std::bit_cast<const TaskRunner*>(*arguments))(begin, end);
    return 0;
  };
  run_in_parallel(
      {.kernel = kernel, .arguments = &argument, .tasks = tasks, .grain = 1, .threads = static_cast<int>(threads)});
}

}  // namespace isomorph
