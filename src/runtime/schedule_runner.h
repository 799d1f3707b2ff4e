#pragma once

#include <span>
#include <vector>

#include "os/pages.h"
#include "runtime/arena_plan.h"
#include "runtime/kernel_abi.h"
#include "runtime/object.h"
#include "runtime/profile.h"
#include "runtime/program.h"
#include "runtime/thread_pool.h"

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
  Team team;
  Pages arena;
  Profile* profile = nullptr;
};

/// Runs one schedule, and keeps what it worked out for the last sizes.
class ScheduleRunner {
 public:
  explicit ScheduleRunner(const Schedule& schedule);

  void run(const Frame& frame, Workspace& workspace);

  /// `run`, but for its last launches, which cannot fail and are too short to need interrupting. Gives the tensors that
  /// those use, to be kept until `finish`; none if nothing is left.
  std::vector<Tensor> begin(const Frame& frame, Workspace& workspace);
  /// Whether the launches that are left may write the tensor at `data`.
  bool will_write(const std::byte* data) const;
  /// Has them write the result at `data` to `to` instead, if they alone write it, and need nothing that lies there.
  bool redirect(const std::byte* data, std::span<std::byte> to);
  void finish(Workspace& workspace);

 private:
  /// How one launch is divided.
  struct Split {
    std::int64_t nanoseconds = 0;  ///< A rough guess, for one core.
    int threads = 1;               ///< That it can keep busy.
    std::int64_t grain = 1;
  };

  /// The positions of the first and the last launch that name a buffer.
  struct Use {
    std::int64_t first = -1;
    std::int64_t last = -1;
  };

  void plan(const std::int64_t* sizes);
  void prepare(const Frame& frame, Workspace& workspace);
  std::size_t start_of_last_launches() const;
  void launch_next(Workspace& workspace);
  void run_up_to(std::size_t limit, Workspace& workspace);
  void locate_buffers(const Frame& frame, Workspace& workspace);
  void run_guarded(Workspace& workspace, bool at_end);
  void start(std::size_t position, Workspace& workspace, std::byte* scratch, int threads);

  const Schedule& schedule_;
  std::vector<Scalar> symbols_;
  std::vector<Use> uses_;                  ///< Of each buffer.
  std::vector<std::int32_t> temporaries_;  ///< The buffer of each lifetime.
  std::vector<Lifetime> lifetimes_;

  bool planned_ = false;
  std::vector<std::int64_t> values_;
  std::vector<Split> splits_;
  std::int64_t temporary_bytes_ = 0;
  std::int64_t scratch_stride_ = 0;

  std::size_t launched_ = 0;
  std::vector<std::byte*> addresses_;
  std::vector<std::int64_t> arguments_;
};

}  // namespace isomorph::vm
