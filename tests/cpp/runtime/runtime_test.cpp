#include <fmt/core.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <random>
#include <thread>

#include "os/process.h"
#include "runtime/arena_plan.h"
#include "runtime/description.h"
#include "runtime/executable_file.h"
#include "runtime/parse_target.h"
#include "runtime/saved_model.h"
#include "runtime/schedule_runner.h"
#include "runtime/thread_pool.h"
#include "support/error.h"

namespace isomorph {
namespace {

TEST(Arena, BlocksInUseTogetherNeverOverlap) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<Lifetime> blocks;
    const bool is_crowded = trial == 0;  // More are alive than the planner keeps track of.
    for (std::int64_t first = 0; blocks.size() < (is_crowded ? 4000 : 40); first += random() % 2) {
      blocks.push_back(
          {first, first + std::int64_t(random() % (is_crowded ? 2000 : 6)), std::int64_t(random() % 5) * 100});
    }
    const std::int64_t span = plan_arena(blocks);
    for (const Lifetime& a : blocks) {
      ASSERT_EQ(a.offset % 64, 0);
      ASSERT_LE(a.offset + a.bytes, span);
      for (const Lifetime& b : blocks) {
        if (&a == &b || a.last < b.first || b.last < a.first || a.bytes == 0 || b.bytes == 0) continue;
        ASSERT_TRUE(a.offset + a.bytes <= b.offset || b.offset + b.bytes <= a.offset);
      }
    }
  }
}

TEST(Arena, AChainTakesTwoBlocks) {
  std::vector<Lifetime> blocks;
  for (std::int64_t first = 0; first < 100; ++first) blocks.push_back({first, first + 1, 4096});
  EXPECT_EQ(plan_arena(blocks), 2 * 4096);
}

/// Counts each task in arguments[0], and faults at the task arguments[1]. Also checks that its scratch is its own.
std::int32_t count_tasks(const std::int64_t* arguments, std::int64_t begin, std::int64_t end, void* scratch) {
  volatile std::int64_t& mark = *static_cast<std::int64_t*>(scratch);
  mark = begin;
  for (std::int64_t task = begin; task < end; ++task) ++std::bit_cast<int*>(arguments[0])[task];
  if (begin >= end || mark != begin) return static_cast<std::int32_t>(Fault::division_by_zero);
  return static_cast<std::int32_t>(begin <= arguments[1] && arguments[1] < end ? Fault::index_out_of_range
                                                                               : Fault::none);
}

bool each_task_runs_once(int seed, int launches) {
  std::mt19937 random(seed);
  std::array<std::int64_t, 64> scratch{};
  for (int launch = 0; launch < launches; ++launch) {
    const int threads = 2 + static_cast<int>(random() % 3);
    std::vector<int> counts(threads + random() % 3000);
    const std::array<std::int64_t, 2> arguments{std::bit_cast<std::int64_t>(counts.data()),
                                                std::int64_t(random() % 6000)};
    const Fault fault =
        run_in_parallel({count_tasks, arguments.data(), std::ssize(counts), 1 + std::int64_t(random() % 200),
                         reinterpret_cast<std::byte*>(scratch.data()), 128, threads});
    if (fault != (arguments[1] < std::ssize(counts) ? Fault::index_out_of_range : Fault::none)) return false;
    if (std::ranges::count(counts, 1) != std::ssize(counts)) return false;
    if (launch % 500 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));  // The workers park.
  }
  return true;
}

TEST(ThreadPool, ServesSeveralCallersAtOnce) {
  std::vector<std::jthread> callers;
  for (int seed = 0; seed < 3; ++seed) callers.emplace_back([seed] { EXPECT_TRUE(each_task_runs_once(seed, 5000)); });
}

/// Whether two threads meet in a job of the team, within a few tries of a moment each.
bool gets_help(Team& team) {
  for (int attempt = 0; attempt < 100; ++attempt) {
    std::atomic<bool> is_helped = false;
    team.run(2, [&, caller = std::this_thread::get_id()](std::int64_t, std::int64_t) {
      if (std::this_thread::get_id() != caller) is_helped = true;
      for (int wait = 0; wait < 50 && !is_helped; ++wait) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    });
    if (is_helped) return true;
  }
  return false;
}

TEST(ThreadPool, LendsWorkersWhileAnotherJobRuns) {
  std::atomic<bool> has_begun = false;
  std::atomic<bool> may_end = false;
  const std::jthread first([&] {
    Team(8).run(2, [&](std::int64_t, std::int64_t) {
      has_begun = true;
      has_begun.notify_all();
      may_end.wait(false);
    });
  });
  has_begun.wait(false);
  Team second(8);
  EXPECT_TRUE(gets_help(second));
  may_end = true;
  may_end.notify_all();
}

TEST(ThreadPool, ATeamGivesUpWorkersToOneThatComesLater) {
  const int threads = std::max(8, usable_threads());
  const TaskRunner nothing = [](std::int64_t, std::int64_t) {};
  Team first(threads);
  Team second(threads);
  first.run(threads, nothing);
  second.run(threads, nothing);
  first.run(threads, nothing);
  EXPECT_TRUE(gets_help(second));
  EXPECT_TRUE(gets_help(first));
}

TEST(ThreadPool, ATeamGoesOnInAForkedChild) {
  Team team(2);
  ASSERT_TRUE(gets_help(team));
  const pid_t child = fork();
  if (child == 0) _exit(each_task_runs_once(2, 100) && gets_help(team) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Rehearsal, DoesEachTaskOnceAndTakesAsLongAsItsBusiestThread) {
  static constexpr std::chrono::milliseconds task_time(20);
  const KernelFunction kernel = [](const std::int64_t* arguments, std::int64_t begin, std::int64_t end, void* scratch) {
    const std::int64_t done = thread_nanoseconds() + std::chrono::nanoseconds((end - begin) * task_time).count();
    while (thread_nanoseconds() < done) {
    }
    return count_tasks(arguments, begin, end, scratch);
  };
  std::array<int, 9> counts{};
  std::int64_t scratch = 0;
  const std::array<std::int64_t, 2> arguments{std::bit_cast<std::int64_t>(counts.data()), 8};
  const auto begun = std::chrono::steady_clock::now();
  const auto [fault, duration] =
      rehearse({kernel, arguments.data(), 9, 1, reinterpret_cast<std::byte*>(&scratch), 0, 8});
  const auto alone = std::chrono::steady_clock::now() - begun;
  EXPECT_EQ(fault, Fault::index_out_of_range);
  EXPECT_EQ(std::ranges::count(counts, 1), 9);
  EXPECT_GE(duration, 2 * task_time);
  EXPECT_LE(duration, alone - 6 * task_time);
}

TEST(ThreadPool, WorksInAForkedChild) {
  ASSERT_TRUE(each_task_runs_once(1, 100));
  const pid_t child = fork();
  if (child == 0) _exit(each_task_runs_once(2, 100) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

/// Runs a kernel that reads the byte at `offset` in a temporary of 100 bytes, and then exits.
void read_under_guard(const char* side, std::int64_t offset) {
  setenv("ISOMORPH_GUARD", side, 1);
  const KernelFunction kernel = [](const std::int64_t* arguments, std::int64_t, std::int64_t, void*) -> std::int32_t {
    _exit(*std::bit_cast<std::uint8_t*>(arguments[0]));
  };
  vm::Schedule schedule{.buffers = {{vm::Buffer::Kind::temporary, 2}}, .launches = {{0, {{3, 0}}, 1, 0, 0, 0}}};
  for (const std::int64_t value : Extents{0, 1, 100, offset}) {
    schedule.scalars.push_back({vm::ScalarOp::constant, DType::index, value});
  }
  vm::Workspace workspace{.kernels = {&kernel, 1}, .team = Team(1)};
  vm::ScheduleRunner(schedule).run({}, workspace);
}

TEST(GuardDeathTest, PoisonsABufferAndFaultsJustOutside) {
  EXPECT_EXIT(read_under_guard("end", 99), testing::ExitedWithCode(0xff), "");
  EXPECT_EXIT(read_under_guard("start", 0), testing::ExitedWithCode(0xff), "");
  EXPECT_EXIT(read_under_guard("end", 100), testing::KilledBySignal(SIGSEGV), "");
  EXPECT_EXIT(read_under_guard("start", -1), testing::KilledBySignal(SIGSEGV), "");
}

TEST(Object, ADeepOneIsFreedWithoutRecursion) {
  const auto marker = std::make_shared<int>();
  Object list = Tensor::borrow(DType::i32, {}, marker.get(), marker);
  for (int depth = 0; depth < 1'000'000; ++depth) list = Object(Object::Kind::data, {list});
  list = {};
  EXPECT_EQ(marker.use_count(), 1);
}

TEST(Tensor, ImpossibleSizesAreErrors) {
  for (const Extents& shape : {Extents{-1, -1}, Extents{1LL << 40, 1LL << 40}, Extents{1LL << 48}}) {
    EXPECT_THROW(Tensor::allocate(DType::f32, shape), Error);
  }
  EXPECT_EQ(Tensor::allocate(DType::f32, {1LL << 40, 1LL << 40, 0}).count(), 0);
}

TEST(Tensor, IsExclusiveOnlyWhileNothingElseReachesItsMemory) {
  Tensor base = Tensor::zeros(DType::f32, {6});
  const Tensor view = base.reshaped({2, 3});
  EXPECT_FALSE(base.is_exclusive());
  EXPECT_FALSE(view.is_exclusive());
  base = {};
  EXPECT_TRUE(view.is_exclusive());
  EXPECT_FALSE(Tensor::borrow(DType::f32, {6}, view.bytes().data(), nullptr).is_exclusive());
}

std::string bytes_of(const Executable& executable) {
  std::string bytes;
  write_executables({&executable, 1}, [&](std::span<const std::byte> piece) {
    bytes.append(reinterpret_cast<const char*>(piece.data()), piece.size());
  });
  return bytes;
}

Executable reread(const std::string& bytes) { return read_executables(std::as_bytes(std::span(bytes)), 1).at(0); }

Executable sample() {
  return {.signature = {.inputs = {{.name = "x", .shape = std::vector<Dimension>{3, "n"}}}, .metadata = {{"a", "b"}}},
          .program = {.functions = {{.name = "main", .code = {{vm::Opcode::give, {}, {~0}}}}}},
          .constants = {Tensor::of(DType::string, {2}, std::vector<std::string>{"one", ""}),
                        Tensor::of(DType::i64, {3}, Extents{1, 2, 3}), Tensor::zeros(DType::f32, {16})},
          .machine_code = "code"};
}

TEST(Executable, ComesBackFromItsFileWithAlignedConstants) {
  const Executable read = reread(bytes_of(sample()));
  EXPECT_EQ(bytes_of(read), bytes_of(sample()));
  EXPECT_EQ(to_string(read.signature.inputs.at(0)), "f32[3, n]");
  EXPECT_EQ(read.constants.at(1).integer_at(2), 3);
  EXPECT_EQ(std::bit_cast<std::uintptr_t>(read.constants.at(2).bytes().data()) % 64, 0);
}

/// Gives the number of features that it needs.
Executable counting(const Cpu& cpu) {
  return {.program = {.functions = {{.name = "main", .code = {{vm::Opcode::give, {}, {~0}}}}}},
          .constants = {Tensor::of(DType::i64, {}, Extents{std::ssize(cpu.features)})},
          .target = Target{.cpu = cpu}.describe(),
          .cpu = cpu};
}

/// The result of loading and running a file, or the cause of its refusal.
std::string outcome_of(const std::vector<Executable>& executables) {
  std::vector<std::byte> bytes;
  write_executables(executables, [&](auto piece) { bytes.insert(bytes.end(), piece.begin(), piece.end()); });
  try {
    return std::to_string(load_model(bytes, 1)->run({}, {}).at(0).tensor().integer_at(0));
  } catch (const Error& error) {
    return error.diagnostic().cause;
  }
}

TEST(SavedModel, TakesTheBestTargetThatRunsHereAndNamesWhatIsLacking) {
  const Cpu host = parse_target("host").cpu;
  const Executable plain = counting({host.triple, {}});
  Executable future = counting(host);
  future.cpu.features.emplace_back("warp");
  future.target += " +warp";
  const Executable foreign = counting({"vax", {}});
  EXPECT_EQ(outcome_of({future, plain, counting(host), foreign}), std::to_string(host.features.size()));
  EXPECT_EQ(outcome_of({foreign, future, plain}), "0");
  EXPECT_EQ(outcome_of({foreign, future}), "the model's code needs warp, which this CPU lacks");
  EXPECT_EQ(outcome_of({foreign}), "the model was compiled for vax, but this machine is " + host.triple);

  Executable newer = plain;
  newer.program.builtins = {"divine"};
  EXPECT_EQ(outcome_of({newer}), "the file uses the routine divine, which this release lacks");
}

TEST(Executable, AConstantThatItsFileCannotHoldIsRefusedBeforeItIsMade) {
  const auto outcome = [](const Tensor& constant, std::string_view from, std::string_view to) -> std::string {
    const Executable executable{.constants = {constant}};
    std::string bytes = describe({&executable, 1}).bytes;
    bytes.replace(bytes.find(from), from.size(), to);
    const std::array<std::byte, 256> elements{};
    try {
      read_description(std::as_bytes(std::span(bytes)), elements, nullptr);
      return "read";
    } catch (const Error& error) {
      return fmt::format("{}: {}", name_of(error.diagnostic().code), error.diagnostic().cause);
    }
  };
  using namespace std::string_view_literals;
  // The extent 31 is spelled ">", and a numeric constant's offset follows it.
  const Tensor numbers = Tensor::zeros(DType::f32, {31});
  const std::string overrun = "bad-file: the file is damaged: its program reaches beyond its end";
  EXPECT_EQ(outcome(numbers, ">\0"sv, ">\x80\x01"), "read");
  EXPECT_EQ(outcome(numbers, ">\0"sv, ">\x80\x03"), overrun);
  EXPECT_EQ(outcome(numbers, ">\0"sv, ">\x02"), "bad-file: the file is damaged: a constant is not aligned");
  EXPECT_EQ(outcome(numbers, ">", "\x01"), "bad-file: the file is damaged: a constant has a negative size");
  EXPECT_EQ(outcome(Tensor::zeros(DType::string, {31}), ">", "\x80\x80\x80\x80\x80\x40"), overrun);
}

TEST(Executable, NoCutOrChangedByteGoesUnnoticed) {
  const std::string whole = bytes_of(sample());
  for (std::size_t position = 0; position < whole.size(); ++position) {
    EXPECT_THROW(reread(whole.substr(0, position)), Error);
    std::string changed = whole;
    changed[position] ^= 0x40;
    try {
      reread(changed);
      ADD_FAILURE() << "byte " << position;
    } catch (const Error& error) {
      EXPECT_EQ(error.diagnostic().code, ErrorCode::bad_file);
    }
  }
}

}  // namespace
}  // namespace isomorph
