#pragma once

#include "kernels/tuned/winograd_plan.h"

namespace isomorph {

/// Threads that divide a layer's patches each fetch all of a panel's weights, which for few patches takes longer than
/// to multiply. Many threads therefore work in three stages, through memory that they share: they transform the inputs
/// by patches, multiply by points, and transform the outputs by patches. The code is the same either way.
class WinogradStages {
 public:
  /// What a thread does for one band.
  struct Work {
    Span inputs;         ///< The patches to transform; may be empty.
    Expr is_unstaged;    ///< Whether it does all three steps.
    Expr makes_outputs;  ///< For the share's panels and patches.
    /// The points to multiply, for the share's patches; may be empty.
    std::function<Span(const Expr& panel)> points;
    /// Where it keeps what is `offset` into the band's memory if threads share that, and else at `own`.
    std::function<Buffer(const Buffer& own, const Expr& offset)> place;
  };

  /// Make it before any scratch. Each band of `grid` needs `floats_per_band`, and an outer index has `patches`.
  WinogradStages(KernelBuilder& kernel, const WinogradPlan& plan, TaskGrid grid, const Expr& patches,
                 const Expr& floats_per_band);

  /// The kernel's outermost loop.
  void share(const std::function<void(const BandShare&, const Work&)>& body) const;

 private:
  KernelBuilder& kernel_;
  TaskGrid grid_;
  std::int64_t points_;
  Expr floats_per_band_;
  Expr bands_ = product(grid_.outer) * product(grid_.bands);
  Expr patches_per_band_ = grid_.most_slices();
  Shape stage_tasks_;  ///< Empty if no count of threads would gain.
  Buffer shared_;
};

}  // namespace isomorph
