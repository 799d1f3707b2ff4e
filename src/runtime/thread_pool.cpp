#include "runtime/thread_pool.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <memory>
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

/// A thread's part in a job.
struct Part {
  /// `between` is called after each piece.
  Fault do_with(const auto& between) const {
    job.fetch_code();
    std::int32_t fault = 0;
    for (int step = 0; step < job.shares_for(thread); ++step) {
      while (const auto piece = shares[(thread + step) % job.threads].take(job)) {
        std::byte* const scratch = job.scratch + (thread * job.scratch_stride);
        fault = std::max(fault, job.kernel(job.arguments, piece->begin, piece->end, scratch));
        between();
      }
    }
    return static_cast<Fault>(fault);
  }

  int thread = 0;
  Share* shares = nullptr;
  Job job{};
};

}  // namespace

/// One worker's mailbox, on cache lines of its own.
struct alignas(128) Seat {
  void post(const Part& given) {
    part = given;
    if (state.exchange(State::posted) == State::parked) wake_one(&state);
  }

  /// A worker that has not started by now has nothing left to do, so nobody waits for it to wake.
  Fault collect() {
    if (change_if_posted(State::idle)) return Fault::none;
    while (!spin_until([&] { return state.load(std::memory_order_acquire) != State::running; })) {
    }
    return fault;
  }

  [[noreturn]] void serve() {
    name_this_thread("isomorph");
    while (true) {
      await_part();
      fault = part.do_with([] {});
      state.store(State::idle, std::memory_order_release);
    }
  }

  void await_part() {
    for (auto since = Clock::now(); !spin_until([&] { return change_if_posted(State::running); });) {
      if (Clock::now() - since < spin_time || !change(State::idle, State::parked)) continue;
      while (state == State::parked) sleep_while(&state, static_cast<std::uint32_t>(State::parked));
      since = Clock::now();
    }
  }

  bool change(State from, State to) { return state.compare_exchange_strong(from, to); }
  bool change_if_posted(State to) {
    return state.load(std::memory_order_relaxed) == State::posted && change(State::posted, to);
  }

  std::atomic<State> state{State::idle};
  Fault fault = Fault::none;
  std::atomic<bool> is_lent{false};
  Part part;
  std::thread::native_handle_type worker{};
};

namespace {

/// It takes no lock, so a fork leaves none held, and no call waits for another.
class Pool {
 public:
  /// What a team may have for now.
  struct Allowance {
    int threads;
    int seats;  ///< Its workers come from so many, as every caller needs a CPU too.
  };

  explicit Pool(std::uint64_t generation) : generation_(generation) {}

  std::uint64_t generation() const { return generation_; }

  /// `sign` is 1 for a team that starts work, and -1 for one that stops.
  void count(int sign, int threads) { demand_.fetch_add(sign * (one_team + threads), std::memory_order_relaxed); }

  Allowance allowance(int threads, int cpus) const {
    const std::int64_t demand = demand_.load(std::memory_order_relaxed);
    const std::int64_t fair = ceil_div(std::int64_t{cpus} * threads, demand % one_team);
    const std::int64_t seats = std::max<std::int64_t>(cpus - (demand / one_team), 0);
    return {static_cast<int>(std::min({std::int64_t{threads}, fair, seats + 1})), static_cast<int>(seats)};
  }

  /// Adds free workers to `team`, which has room for them, until it has `wanted`.
  void lend(std::vector<Seat*>& team, int wanted, int seats) {
    for (int number = 0; number < seats && std::ssize(team) < wanted; ++number) {
      Seat& seat = seats_[number];
      if (seat.is_lent.load(std::memory_order_relaxed)) continue;
      // Looking at the CPUs costs little beside waking a worker, and too much between one call and the next.
      const bool wakes_first = number == 0 && seat.state.load(std::memory_order_relaxed) == State::parked;
      if (wakes_first || number >= hired_.load(std::memory_order_acquire))
        hire(std::min(seats, number + wanted - static_cast<int>(team.size())));
      if (number >= hired_.load(std::memory_order_acquire)) return;
      if (!seat.is_lent.exchange(true, std::memory_order_acquire)) team.push_back(&seat);
    }
  }

 private:
  static constexpr std::int64_t one_team = std::int64_t{1} << 32;

  /// Also keeps the workers on the process's CPUs, and not on those of whichever thread happened to start them.
  void hire(int workers) {
    if (is_hiring_.exchange(true, std::memory_order_acquire)) return;
    int hired = hired_.load(std::memory_order_relaxed);
    const CpuSet cpus = cpus_for_team(1 + std::max(workers, hired));
    if (std::exchange(cpus_, cpus) != cpus) {
      for (int number = 0; number < hired; ++number) confine(seats_[number].worker, cpus);
    }
    try {
      for (; hired < workers; ++hired) {
        std::thread worker(&Seat::serve, &seats_[hired]);
        confine(seats_[hired].worker = worker.native_handle(), cpus);
        worker.detach();
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer threads give the same result.
    }
    hired_.store(hired, std::memory_order_release);
    is_hiring_.store(false, std::memory_order_release);
  }

  std::array<Seat, max_threads - 1> seats_;
  std::uint64_t generation_;
  std::atomic<std::int64_t> demand_{0};  ///< For each team at work, `one_team` and the threads that it asks for.
  std::atomic<int> hired_{0};
  std::atomic<bool> is_hiring_{false};
  CpuSet cpus_;
};

/// Never destroyed, as its workers never end. A forked child has none of them, and starts afresh.
constinit Pool* started = nullptr;
[[maybe_unused]] const bool renewing = call_in_children([] {
  if (started != nullptr) new (started) Pool(started->generation() + 1);
});

/// Made on first use, which in a statically linked program can come before our own initialisers.
Pool& shared_pool() {
  static Pool* const pool = started = new Pool(0);
  return *pool;
}

/// A `limit` that is not positive is none.
int at_most(int threads, std::int64_t limit) {
  return limit > 0 && limit < threads ? static_cast<int>(limit) : threads;
}

/// Counted once, as that reads files.
int cpus_of_process() {
  static const int count = usable_threads();
  return count;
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

Team::Team(int threads) : threads_(threads), cpus_(threads) {
  if (threads < 2) return;
  shared_pool();  // So that no job needs memory.
  cpus_ = std::max(threads, cpus_of_process());
  workers_.reserve(threads - 1);
  shares_ = std::vector<Share>(threads);
}

int Team::threads_at_hand() {
  if (imagined_cores_ > 0 || threads_ < 2) return threads();
  start_work();
  return shared_pool().allowance(threads_, cpus_).threads;
}

void Team::start_work() {
  forget_parents_pool();
  if (!std::exchange(is_at_work_, true)) shared_pool().count(1, threads_);
}

Fault Team::run(Job job) {
  // A task may itself have work to divide.
  if (is_in_job_ || (job.threads < 2 && imagined_cores_ == 0)) return job.run_alone();
  tally_.tasks += job.tasks;
  tally_.threads = std::max(tally_.threads, job.threads);
  const auto leave = [](Team* team) { team->is_in_job_ = false; };
  const std::unique_ptr<Team, decltype(leave)> in_job(this, leave);
  is_in_job_ = true;
  if (imagined_cores_ == 0) return run_together(job);
  const auto begun = Clock::now();
  const Rehearsal rehearsal = rehearse(job);
  tally_.saved += Clock::now() - begun - rehearsal.duration;
  return rehearsal.fault;
}

Fault Team::run_together(Job job) {
  Pool& pool = shared_pool();
  start_work();
  const Pool::Allowance allowed = pool.allowance(threads_, cpus_);
  for (; std::ssize(workers_) >= allowed.threads; workers_.pop_back())
    workers_.back()->is_lent.store(false, std::memory_order_release);
  job.threads = std::min(job.threads, allowed.threads);
  pool.lend(workers_, job.threads - 1, allowed.seats);
  // Another team lets go of workers when its own job ends, which only a long job can count on.
  constexpr std::int64_t grains_in_a_long_job = 100;
  if (job.tasks / job.grain < grains_in_a_long_job)
    job.threads = std::min(job.threads, 1 + static_cast<int>(workers_.size()));
  if (job.threads < 2) return job.run_alone();

  Share::deal(job, shares_);
  int posted = 0;
  const auto post = [&] {
    for (; posted < std::min<std::int64_t>(job.threads - 1, std::ssize(workers_)); ++posted)
      workers_[posted]->post({posted + 1, shares_.data(), job});
  };
  post();
  Fault fault = Part{0, shares_.data(), job}.do_with([&] {
    pool.lend(workers_, job.threads - 1, allowed.seats);
    post();
  });
  for (Seat* worker : std::span(workers_).first(posted)) fault = std::max(fault, worker->collect());
  return fault;
}

void Team::run(std::int64_t tasks, const TaskRunner& work) {
  const auto count = static_cast<int>(std::min<std::int64_t>(threads(), tasks));
  if (count < 2) return work(0, tasks);
  const auto argument = std::bit_cast<std::int64_t>(&work);
  const KernelFunction kernel = [](const std::int64_t* arguments, std::int64_t begin, std::int64_t end, void*) {
    (*std::bit_cast<const TaskRunner*>(*arguments))(begin, end);
    return 0;
  };
  run({.kernel = kernel, .arguments = &argument, .tasks = tasks, .grain = 1, .threads = count});
}

void Team::disband() noexcept {
  if (is_at_work_) forget_parents_pool();
  if (!std::exchange(is_at_work_, false)) return;
  for (Seat* worker : workers_) worker->is_lent.store(false, std::memory_order_release);
  workers_.clear();
  shared_pool().count(-1, threads_);
}

/// A signal handler can fork between two jobs of a call, which then goes on in the child.
void Team::forget_parents_pool() noexcept {
  const std::uint64_t generation = shared_pool().generation();
  if (std::exchange(generation_, generation) == generation) return;
  workers_.clear();
  is_at_work_ = false;
}

Team::Tally Team::take_tally() { return std::exchange(tally_, {}); }

Fault run_in_parallel(const Job& job) { return Team(job.threads).run(job); }

void run_in_parallel(std::int64_t tasks, std::int64_t threads, const TaskRunner& work) {
  Team(static_cast<int>(std::min(threads, tasks))).run(tasks, work);
}

}  // namespace isomorph
