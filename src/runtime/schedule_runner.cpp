#include "runtime/schedule_runner.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <utility>

#include "runtime/destinations.h"
#include "support/error.h"
#include "support/interrupt.h"

namespace isomorph::vm {
namespace {

// A rough core, for telling how many threads a launch can keep busy.
constexpr std::int64_t flops_per_nanosecond = 50;
constexpr std::int64_t bytes_per_nanosecond = 25;
constexpr std::int64_t least_piece_nanoseconds = 10'000;

/// Each thread adds a little time, for posting its share and moving its data, so the best count is a square root.
int threads_for(std::int64_t nanoseconds, std::int64_t tasks) {
  constexpr std::int64_t least_to_share = 5'000;
  constexpr double nanoseconds_per_thread = 100;
  if (nanoseconds < least_to_share) return 1;
  const auto best = static_cast<std::int64_t>(std::sqrt(static_cast<double>(nanoseconds) / nanoseconds_per_thread));
  return static_cast<int>(std::min<std::int64_t>({best, tasks, max_threads}));
}

/// ISOMORPH_GUARD=start or end puts that side of every buffer against a page that faults.
std::optional<bool> guard_at_end() {
  static const std::optional<bool> at_end = []() -> std::optional<bool> {
    const char* side = std::getenv("ISOMORPH_GUARD");
    if (side == nullptr || *side == '\0') return std::nullopt;
    return std::string_view(side) != "start";
  }();
  return at_end;
}

std::string place_of(const Launch& launch) {
  std::string text;
  for (const std::string& origin : launch.origins) {
    if (text.size() > 200) return text + ", ...";
    text += (text.empty() ? "" : ", ") + origin;
  }
  return text;
}

[[noreturn]] void refuse_size(std::int64_t bytes, const Launch& launch) {
  fail({.code = bytes < 0 ? ErrorCode::bad_value : ErrorCode::out_of_memory,
        .cause = bytes < 0 ? "a tensor has a negative size"
                           : fmt::format("a tensor of {} bytes is too large to allocate", bytes),
        .remedy = "check the sizes of the inputs, and the values that decide this node's shape",
        .where = place_of(launch)});
}

[[noreturn]] void refuse_input(const Tensor& tensor, DType dtype, std::int64_t bytes) {
  fail({.code = ErrorCode::type_mismatch,
        .cause = fmt::format("{} elements of {} were expected, but the value is {}", bytes / size_of(dtype),
                             name_of(dtype), describe(tensor.dtype(), tensor.shape())),
        .remedy = "check what the sequences, references and closures that are passed in hold"});
}

Tensor allocate_result(const Schedule& schedule, std::int32_t number, const std::vector<std::int64_t>& values) {
  const Buffer& buffer = schedule.buffers[number];
  Extents shape(buffer.shape.size());
  std::ranges::transform(buffer.shape, shape.begin(), [&](Scalar extent) { return values[extent]; });
  try {
    return Tensor::allocate(buffer.dtype, std::move(shape));
  } catch (const Error& error) {
    const auto maker = std::ranges::find_if(schedule.launches, [&](const Launch& launch) {
      return std::ranges::count(launch.arguments, number, &Argument::buffer) > 0;
    });
    throw maker != schedule.launches.end() ? error.at(place_of(*maker)) : error;
  }
}

}  // namespace

ScheduleRunner::ScheduleRunner(const Schedule& schedule)
    : schedule_(schedule),
      uses_(schedule.buffers.size()),
      steps_(schedule.launches.size()),
      addresses_(schedule.buffers.size()) {
  for (Scalar step = 0; step < std::ssize(schedule.scalars); ++step) {
    if (schedule.scalars[step].op == ScalarOp::symbol) symbols_.push_back(step);
  }
  for (std::int64_t position = 0; const Launch& launch : schedule.launches) {
    arguments_.resize(std::max(arguments_.size(), launch.arguments.size()));
    for (const auto& [value, buffer] : launch.arguments) {
      if (buffer < 0) continue;
      Use& use = uses_[buffer];
      if (use.first < 0 && schedule.buffers[buffer].kind == Buffer::Kind::temporary) temporaries_.push_back(buffer);
      use = {.first = use.first < 0 ? position : use.first, .last = position};
    }
    ++position;
  }
  for (const std::int32_t buffer : temporaries_)
    lifetimes_.push_back({.first = uses_[buffer].first, .last = uses_[buffer].last, .bytes = 0});
}

void ScheduleRunner::plan(const std::int64_t* sizes) {
  bool resized = !planned_;
  planned_ = false;
  evaluate(schedule_.scalars, sizes, values_);
  const auto checked = [&](Scalar bytes, const Launch& launch) {
    if (!fits_in_memory(values_[bytes])) refuse_size(values_[bytes], launch);
    return values_[bytes];
  };

  for (std::size_t i = 0; i < lifetimes_.size(); ++i) {
    const auto bytes = checked(schedule_.buffers[temporaries_[i]].bytes, schedule_.launches[lifetimes_[i].first]);
    resized |= std::exchange(lifetimes_[i].bytes, bytes) != bytes;
  }
  if (resized) temporary_bytes_ = plan_arena(lifetimes_);

  scratch_stride_ = 0;
  offsets_.clear();
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    const Launch& launch = schedule_.launches[i];
    const std::int64_t tasks = values_[launch.tasks];
    steps_[i] = {};
    if (tasks <= 0) continue;
    // The CPU fetches lines in pairs, and two threads must share neither.
    scratch_stride_ = std::max(scratch_stride_, round_up(checked(launch.scratch_bytes, launch), 2 * cache_line));
    const std::int64_t time = std::max({values_[launch.work.flops] / flops_per_nanosecond,
                                        values_[launch.work.bytes] / bytes_per_nanosecond, std::int64_t{0}});
    steps_[i] = {.kernel = launch.kernel,
                 .threads = threads_for(time, tasks),
                 .tasks = tasks,
                 .run = values_[launch.run],
                 .grain = 1 + (tasks / (1 + time / least_piece_nanoseconds)),
                 .nanoseconds = time,
                 .first_argument = offsets_.size(),
                 .argument_count = launch.arguments.size()};
    for (const auto& [value, buffer] : launch.arguments) offsets_.push_back({values_[value], buffer});
  }
  for (const Stages& stages : schedule_.staged) {
    Step& step = steps_[stages.launch];
    if (step.tasks > 0 && step.threads >= values_[stages.least_threads]) step.stages = &stages;
  }
  planned_ = true;
}

std::int64_t ScheduleRunner::shared_bytes_for(int threads) const {
  std::int64_t bytes = 0;
  for (const Stages& stages : schedule_.staged) {
    if (steps_[stages.launch].stages != nullptr && threads >= values_[stages.least_threads])
      bytes = std::max(bytes, values_[stages.shared_bytes]);
  }
  return bytes;
}

void ScheduleRunner::locate_buffers(const Frame& frame, Workspace& workspace) {
  for (std::int32_t number = 0; number < std::ssize(addresses_); ++number) {
    const Buffer& buffer = schedule_.buffers[number];
    if (buffer.kind == Buffer::Kind::temporary) continue;
    if (buffer.kind == Buffer::Kind::result)
      frame.registers[buffer.place] = allocate_result(schedule_, number, values_);
    const Tensor& tensor = frame[buffer.place].tensor();
    const auto bytes = tensor.bytes();
    if (tensor.dtype() != buffer.dtype || std::ssize(bytes) != values_[buffer.bytes])
      refuse_input(tensor, buffer.dtype, values_[buffer.bytes]);
    addresses_[number] = const_cast<std::byte*>(bytes.data());
  }

  // The temporaries, each thread's scratch, and what stages share.
  const int threads = workspace.team.threads();
  const std::size_t needed = temporary_bytes_ + (threads * scratch_stride_) + shared_bytes_for(threads);
  if (needed > workspace.arena.size()) {
    // Sizes that creep upward would otherwise cost a new arena each time.
    const std::size_t grown = workspace.arena.size() + workspace.arena.size() / 8;
    workspace.arena = {};
    workspace.arena = Pages::resident(std::max(needed, grown));
  }
  for (std::size_t i = 0; i < lifetimes_.size(); ++i) {
    addresses_[temporaries_[i]] = workspace.arena.data() + lifetimes_[i].offset;
  }
}

Job ScheduleRunner::job_for(const Step& step, const Workspace& workspace) {
  const auto offsets = std::span(offsets_).subspan(step.first_argument, step.argument_count);
  std::ranges::transform(offsets, arguments_.begin(), [&](const Offset& offset) {
    return offset.value + (offset.buffer < 0 ? 0 : reinterpret_cast<std::intptr_t>(addresses_[offset.buffer]));
  });
  return {.kernel = workspace.kernels[step.kernel],
          .arguments = arguments_.data(),
          .tasks = step.tasks,
          .grain = step.grain,
          .scratch = workspace.arena.data() + temporary_bytes_,
          .scratch_stride = scratch_stride_,
          .threads = std::min(step.threads, workspace.team.threads()),
          .run = step.run,
          .code = step.nanoseconds >= 2 * least_piece_nanoseconds ? workspace.code[step.kernel] : std::string_view()};
}

void ScheduleRunner::launch(std::size_t position, Workspace& workspace, const Job& job, const auto& work) {
  using Clock = std::chrono::steady_clock;
  Profile* const profile = workspace.profile;
  const auto begun = profile != nullptr ? Clock::now() : Clock::time_point();
  const Launch& launch = schedule_.launches[position];
  // Which fault a team meets first is chance, so a launch that has one is made again by this thread alone.
  if (work() != Fault::none) {
    if (const Fault fault = job.run_alone(); fault != Fault::none)
      fail_after_kernel(fault, job.scratch, place_of(launch));
  }
  if (profile == nullptr) return;
  const auto ended = Clock::now();
  profile->events.push_back({&launch, &launch.method, &launch.origins, begun, ended - begun, values_[launch.work.flops],
                             values_[launch.work.bytes], job.tasks, job.threads, workspace.team.take_tally().saved});
  if (profile->cores == 0) return;
  // A run that is not profiled does not write that down.
  const auto writing = Clock::now() - ended;
  profile->events.back().duration += writing;
  profile->events.back().saved += writing;
}

Fault ScheduleRunner::run_stages(const Stages& stages, const Job& job, std::byte* shared, const auto& run) const {
  std::int64_t first = job.tasks;
  for (const Scalar tasks : stages.tasks) {
    const StageJob stage(job, first, values_[tasks], shared);
    if (const Fault fault = run(stage.job()); fault != Fault::none) return fault;
    first += values_[tasks];
  }
  return Fault::none;
}

/// Also starts all that a kernel must write before reading as NaN, and cuts its tasks at odd places, as threads might.
/// With the guard at the end, it runs in stages if it can.
void ScheduleRunner::run_guarded(Workspace& workspace, bool at_end) {
  const auto poisoned = [&](std::size_t bytes) {
    Pages pages = Pages::guarded(bytes, at_end);
    std::memset(pages.data(), 0xff, bytes);
    return pages;
  };
  const std::vector<std::byte*> homes = addresses_;
  std::vector<Pages> copies;
  for (std::size_t number = 0; const Buffer& buffer : schedule_.buffers) {
    const Pages& copy = copies.emplace_back(poisoned(values_[buffer.bytes]));
    if (buffer.kind == Buffer::Kind::input || buffer.kind == Buffer::Kind::updated)
      std::copy_n(homes[number], copy.size(), copy.data());
    addresses_[number++] = copy.data();
  }
  for (std::size_t position = 0; position < steps_.size(); ++position) {
    if (steps_[position].tasks <= 0) continue;
    const Pages scratch = poisoned(round_up(values_[schedule_.launches[position].scratch_bytes], cache_line));
    Job job = job_for(steps_[position], workspace);
    job.scratch = scratch.data();
    job.threads = 1;
    const auto in_pieces = [&](const Job& whole) {
      std::int32_t fault = 0;
      for (std::int64_t begin = 0, end = 1; begin < whole.tasks && fault == 0;
           begin = std::exchange(end, (2 * end) + 1)) {
        std::memset(scratch.data(), 0xff, scratch.size());
        fault = whole.kernel(whole.arguments, begin, std::min(end, whole.tasks), whole.scratch);
      }
      return static_cast<Fault>(fault);
    };
    const auto stages = std::ranges::find(schedule_.staged, static_cast<std::int32_t>(position), &Stages::launch);
    launch(position, workspace, job, [&] {
      if (!at_end || stages == schedule_.staged.end()) return in_pieces(job);
      return run_stages(*stages, job, poisoned(values_[stages->shared_bytes]).data(), in_pieces);
    });
    check_interrupt();
  }
  for (std::size_t number = 0; number < copies.size(); ++number) {
    const Buffer::Kind kind = schedule_.buffers[number].kind;
    if (kind != Buffer::Kind::result && kind != Buffer::Kind::updated) continue;
    std::copy_n(copies[number].data(), copies[number].size(), homes[number]);
  }
}

void ScheduleRunner::prepare(const Frame& frame, Workspace& workspace) {
  const auto unchanged = [&](Scalar step) { return values_[step] == frame.sizes[schedule_.scalars[step].a]; };
  if (!planned_ || !std::ranges::all_of(symbols_, unchanged)) plan(frame.sizes);
  locate_buffers(frame, workspace);
  launched_ = 0;
  if (const auto at_end = guard_at_end()) {
    run_guarded(workspace, *at_end);
    launched_ = steps_.size();
  }
}

void ScheduleRunner::launch_next(Workspace& workspace) {
  const std::size_t position = launched_++;
  if (steps_[position].tasks <= 0) return;
  const Job job = job_for(steps_[position], workspace);
  Team& team = workspace.team;
  const auto with_team = [&](const Job& each) { return team.run(each); };
  launch(position, workspace, job, [&] {
    const Stages* const stages = steps_[position].stages;
    if (stages == nullptr || team.threads_at_hand() < values_[stages->least_threads]) return with_team(job);
    return run_stages(*stages, job, job.scratch + (team.threads() * scratch_stride_), with_team);
  });
}

void ScheduleRunner::run_up_to(std::size_t limit, Workspace& workspace) {
  while (launched_ < limit) {
    launch_next(workspace);
    if (steps_[launched_ - 1].nanoseconds >= least_piece_nanoseconds) check_interrupt();
  }
}

void ScheduleRunner::run(const Frame& frame, Workspace& workspace) {
  prepare(frame, workspace);
  run_up_to(steps_.size(), workspace);
}

/// Ctrl-C waits for them. So they take a moment, or at most so long that copying the results would be noticed.
std::size_t ScheduleRunner::start_of_last_launches() const {
  constexpr std::int64_t moment = 10'000'000;
  constexpr std::int64_t copies_that_are_noticed = 100;
  std::int64_t copy_time = 0;
  for (const Buffer& buffer : schedule_.buffers) {
    if (buffer.kind == Buffer::Kind::result) copy_time += 2 * values_[buffer.bytes] / bytes_per_nanosecond;
  }
  std::int64_t time_left = std::max(moment, copies_that_are_noticed * copy_time);
  std::size_t position = steps_.size();
  for (; position > 0 && std::cmp_less(steps_.size() - position, schedule_.faultless); --position) {
    time_left -= steps_[position - 1].nanoseconds;
    if (time_left < 0) break;
  }
  return position;
}

std::vector<Tensor> ScheduleRunner::begin(const Frame& frame, Workspace& workspace) {
  prepare(frame, workspace);
  run_up_to(start_of_last_launches(), workspace);
  std::vector<Tensor> used;
  for (std::size_t number = 0; const Buffer& buffer : schedule_.buffers) {
    const bool is_still_used = uses_[number++].last >= static_cast<std::int64_t>(launched_);
    if (is_still_used && buffer.kind != Buffer::Kind::temporary) used.push_back(frame[buffer.place].tensor());
  }
  if (used.empty()) finish(workspace);
  return used;
}

bool ScheduleRunner::will_write(const std::byte* data) const {
  for (std::size_t number = 0; number < addresses_.size(); ++number) {
    if (addresses_[number] == data && schedule_.buffers[number].kind != Buffer::Kind::input) return true;
  }
  return false;
}

bool ScheduleRunner::redirect(const std::byte* data, std::span<std::byte> to) {
  const std::size_t result = std::ranges::find(addresses_, data) - addresses_.begin();
  if (result == addresses_.size() || schedule_.buffers[result].kind != Buffer::Kind::result) return false;
  if (uses_[result].first < static_cast<std::int64_t>(launched_)) return false;
  for (std::size_t other = 0; other < addresses_.size(); ++other) {
    const std::span memory(addresses_[other], values_[schedule_.buffers[other].bytes]);
    if (uses_[other].last >= uses_[result].first && overlap(memory, to)) return false;
  }
  addresses_[result] = to.data();
  return true;
}

void ScheduleRunner::finish(Workspace& workspace) {
  while (launched_ < steps_.size()) launch_next(workspace);
}

}  // namespace isomorph::vm
