#pragma once

#include <span>
#include <vector>

#include "os/pages.h"
#include "runtime/arena_plan.h"
#include "runtime/kernel_abi.h"
#include "runtime/object.h"
#include "runtime/profile.h"
#include "runtime/program.h"

namespace isomorph::vm {

/// The registers and sizes of the running function.
struct Frame {
  const Object& operator[](Operand operand) const { return operand < 0 ? constants[~operand] : registers[operand]; }

  Object* registers;
  std::int64_t* sizes;
  const Object* constants;
};

/// What the schedules of one run share. They never overlap in time, so one arena serves all.
struct Workspace {
  std::span<const KernelFunction> kernels;
  int threads = 1;
  Pages arena;
  Profile* profile = nullptr;
};

/// Runs one schedule, and keeps what it worked out for the last sizes.
class ScheduleRunner {
 public:
  explicit ScheduleRunner(const Schedule& schedule);

  void run(const Frame& frame, Workspace& workspace);

 private:
  /// How one launch is divided.
  struct Split {
    int threads = 1;
    std::int64_t grain = 1;
  };

  void plan(const std::int64_t* sizes, int threads);
  void locate_buffers(const Frame& frame, Workspace& workspace);
  void run_guarded(Workspace& workspace, bool at_end);
  void start(std::size_t position, const Workspace& workspace, std::byte* scratch, int threads);

  const Schedule& schedule_;
  std::vector<Scalar> symbols_;
  std::vector<std::int32_t> temporaries_;  ///< The buffer of each lifetime.
  std::vector<Lifetime> lifetimes_;

  bool planned_ = false;
  std::vector<std::int64_t> values_;
  std::vector<Split> splits_;
  std::int64_t temporary_bytes_ = 0;
  std::int64_t scratch_stride_ = 0;

  std::vector<std::byte*> addresses_;
  std::vector<std::int64_t> arguments_;
};

}  // namespace isomorph::vm
