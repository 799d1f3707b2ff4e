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
  std::span<const std::string_view> code;  ///< Of each kernel.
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
  /// All that starting one launch needs. Kernels empty the caches, so these and their arguments are read in a row.
  struct Step {
    std::int32_t kernel = 0;
    int threads = 1;  ///< That it can keep busy.
    std::int64_t tasks = 0;
    std::int64_t run = 1;
    std::int64_t grain = 1;
    std::int64_t nanoseconds = 0;  ///< A rough guess, for one core.
    std::size_t first_argument = 0;
    std::size_t argument_count = 0;
    const Stages* stages = nullptr;  ///< Null unless it has the threads for them.
  };

  /// An Argument with its value.
  struct Offset {
    std::int64_t value;
    std::int32_t buffer;
  };

  /// The positions of the first and the last launch that name a buffer.
  struct Use {
    std::int64_t first = -1;
    std::int64_t last = -1;
  };

  void plan(const std::int64_t* sizes);
  void prepare(const Frame& frame, Workspace& workspace);
  std::size_t start_of_last_launches() const;
  /// `run` does one job.
  Fault run_stages(const Stages& stages, const Job& job, std::byte* shared, const auto& run) const;
  std::int64_t shared_bytes_for(int threads) const;
  void launch_next(Workspace& workspace);
  void run_up_to(std::size_t limit, Workspace& workspace);
  void locate_buffers(const Frame& frame, Workspace& workspace);
  void run_guarded(Workspace& workspace, bool at_end);
  Job job_for(const Step& step, const Workspace& workspace);
  /// `work` gives the Fault.
  void launch(std::size_t position, Workspace& workspace, const Job& job, const auto& work);

  const Schedule& schedule_;
  std::vector<Scalar> symbols_;
  std::vector<Use> uses_;                  ///< Of each buffer.
  std::vector<std::int32_t> temporaries_;  ///< The buffer of each lifetime.
  std::vector<Lifetime> lifetimes_;

  bool planned_ = false;
  std::vector<std::int64_t> values_;
  std::vector<Step> steps_;
  std::vector<Offset> offsets_;
  std::int64_t temporary_bytes_ = 0;
  std::int64_t scratch_stride_ = 0;

  std::size_t launched_ = 0;
  std::vector<std::byte*> addresses_;
  std::vector<std::int64_t> arguments_;
};

}  // namespace isomorph::vm
