#pragma once

#include "kernels/tuned/winograd_limits.h"
#include "kernels/tuned/winograd_plan.h"

namespace isomorph {

/// Tests each patch of a Winograd convolution against its limits, one row of patches at a time.
class WinogradGuard {
 public:
  /// A row reads at most `widest` source positions.
  WinogradGuard(KernelBuilder& kernel, const WinogradPlan& plan, const WinogradLimits& limits, const Expr& widest);

  /// Measures the row whose source starts at `top` and `left`, and which has `rows` of results.
  void measure(const Problem& part, const Expr& top, const Expr& left, const Expr& width, const Expr& rows) const;
  /// The least score among the windows of the measured patch that starts at `position` in the row, and has `width`
  /// results across.
  Expr score(const Problem& part, const Expr& position, const Expr& width) const;
  /// What a patch must score for the columns of `panel`.
  Expr least_score(const Expr& panel) const { return least_scores_[panel]; }

 private:
  void measure_pixels(const Problem& part, const Expr& y, const Expr& left, const Expr& width, const Expr& at) const;
  void measure_windows(const Problem& part, const Expr& width, const Expr& rows) const;

  KernelBuilder& kernel_;
  const WinogradPlan& plan_;
  Buffer sum_scales_;
  Buffer square_scales_;
  Buffer least_scores_;
  Buffer enough_spread_;
  Buffer most_squares_;
  Expr pitch_;
  Buffer sums_;  ///< S, as [source row][position].
  Buffer squares_;
  /// For each position, over the windows that start there: the least score, not yet divided.
  Buffer least_;
  Buffer column_squares_;  ///< For each position, Q over the source rows.
};

}  // namespace isomorph
