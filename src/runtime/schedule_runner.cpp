#include "runtime/schedule_runner.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <utility>

#include "runtime/thread_pool.h"
#include "support/error.h"
#include "support/interrupt.h"

namespace isomorph::vm {
namespace {

// A rough core, for telling how many threads a launch can keep busy.
constexpr std::int64_t flops_per_nanosecond = 50;
constexpr std::int64_t bytes_per_nanosecond = 25;
constexpr std::int64_t least_share_nanoseconds = 2'500;
constexpr std::int64_t least_piece_nanoseconds = 10'000;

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
    : schedule_(schedule), splits_(schedule.launches.size()), addresses_(schedule.buffers.size()) {
  for (Scalar step = 0; step < std::ssize(schedule.scalars); ++step) {
    if (schedule.scalars[step].op == ScalarOp::symbol) symbols_.push_back(step);
  }
  std::vector<std::int64_t> lifetime_of(schedule.buffers.size(), -1);
  for (std::int64_t position = 0; const Launch& launch : schedule.launches) {
    arguments_.resize(std::max(arguments_.size(), launch.arguments.size()));
    for (const auto& [value, buffer] : launch.arguments) {
      if (buffer < 0 || schedule.buffers[buffer].kind != Buffer::Kind::temporary) continue;
      if (lifetime_of[buffer] < 0) {
        lifetime_of[buffer] = std::ssize(lifetimes_);
        temporaries_.push_back(buffer);
        lifetimes_.push_back({.first = position, .last = position, .bytes = 0});
      }
      lifetimes_[lifetime_of[buffer]].last = position;
    }
    ++position;
  }
}

void ScheduleRunner::plan(const std::int64_t* sizes, int threads) {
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
  for (std::size_t i = 0; i < splits_.size(); ++i) {
    const Launch& launch = schedule_.launches[i];
    const std::int64_t tasks = values_[launch.tasks];
    if (tasks <= 0) continue;
    // The CPU fetches lines in pairs, and two threads must share neither.
    scratch_stride_ = std::max(scratch_stride_, round_up(checked(launch.scratch_bytes, launch), 2 * cache_line));
    const std::int64_t time =
        std::max(values_[launch.work.flops] / flops_per_nanosecond, values_[launch.work.bytes] / bytes_per_nanosecond);
    splits_[i] = {.threads = static_cast<int>(std::min<std::int64_t>({time / least_share_nanoseconds, tasks, threads})),
                  .grain = 1 + tasks / (1 + std::max<std::int64_t>(time, 0) / least_piece_nanoseconds)};
  }
  planned_ = true;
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

  const std::size_t needed = temporary_bytes_ + workspace.threads * scratch_stride_;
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

void ScheduleRunner::start(std::size_t position, const Workspace& workspace, std::byte* scratch, int threads) {
  const Launch& launch = schedule_.launches[position];
  const std::int64_t tasks = values_[launch.tasks];
  if (tasks <= 0) return;
  std::ranges::transform(launch.arguments, arguments_.begin(), [&](const Argument& argument) {
    return values_[argument.value] +
           (argument.buffer < 0 ? 0 : reinterpret_cast<std::intptr_t>(addresses_[argument.buffer]));
  });

  using Clock = std::chrono::steady_clock;
  const auto begun = workspace.profile != nullptr ? Clock::now() : Clock::time_point();
  const KernelFunction kernel = workspace.kernels[launch.kernel];
  // Which fault a team meets first is chance, so a launch that has one is made again by this thread alone.
  if (threads <= 1 || run_in_parallel({kernel, arguments_.data(), tasks, splits_[position].grain, scratch,
                                       scratch_stride_, threads, values_[launch.run]}) != Fault::none) {
    const auto fault = static_cast<Fault>(kernel(arguments_.data(), 0, tasks, scratch));
    if (fault != Fault::none) fail_after_kernel(fault, scratch, place_of(launch));
  }
  if (workspace.profile != nullptr) {
    workspace.profile->events.push_back({&launch, &launch.method, &launch.origins, begun, Clock::now() - begun,
                                         values_[launch.work.flops], values_[launch.work.bytes], tasks,
                                         std::max(threads, 1)});
  }
  if (splits_[position].grain < tasks) check_interrupt();
}

/// Also starts all that a kernel must write before reading as NaN.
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
  for (std::size_t position = 0; const Launch& launch : schedule_.launches) {
    const std::int64_t scratch_bytes =
        values_[launch.tasks] > 0 ? round_up(values_[launch.scratch_bytes], cache_line) : 0;
    start(position++, workspace, poisoned(scratch_bytes).data(), 1);
  }
  for (std::size_t number = 0; number < copies.size(); ++number) {
    const Buffer::Kind kind = schedule_.buffers[number].kind;
    if (kind != Buffer::Kind::result && kind != Buffer::Kind::updated) continue;
    std::copy_n(copies[number].data(), copies[number].size(), homes[number]);
  }
}

void ScheduleRunner::run(const Frame& frame, Workspace& workspace) {
  const auto unchanged = [&](Scalar step) { return values_[step] == frame.sizes[schedule_.scalars[step].a]; };
  if (!planned_ || !std::ranges::all_of(symbols_, unchanged)) plan(frame.sizes, workspace.threads);
  locate_buffers(frame, workspace);
  if (const auto at_end = guard_at_end()) return run_guarded(workspace, *at_end);
  for (std::size_t position = 0; position < splits_.size(); ++position) {
    start(position, workspace, workspace.arena.data() + temporary_bytes_, splits_[position].threads);
  }
}

}  // namespace isomorph::vm
