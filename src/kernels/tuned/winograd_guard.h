#pragma once

#include "kernels/tuned/winograd_plan.h"

// The transforms err in proportion to all inputs of a patch, but a result may err only in proportion to its own terms.
// A patch is safe if each result's window holds a fair share of its inputs, spread over so many elements that they
// cannot all meet weak weights.

namespace isomorph {

/// For a window or a patch, S is the sum of |input| * `sum_scales`, and Q that of (input * `square_scales`)^2. A
/// window's inputs are thus spread over about S^2 / Q elements. Its score is S * min(S^2 / Q, `enough_spread`), over
/// the root of its patch's Q.
struct WinogradLimits {
  std::vector<float> sum_scales;  ///< For each channel.
  std::vector<float> square_scales;
  std::vector<float> least_scores;  ///< For each column.
  float enough_spread = 0;
  float most_squares = 0;  ///< A patch's Q must stay below this.
};

/// None if the weights must not be transformed, or if few patches would be safe.
std::optional<WinogradLimits> winograd_limits(const Problem& problem, const Constants& constants);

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
  Buffer most_squares_ = enough_spread_.from(1);
  Expr pitch_;
  Buffer sums_ = kernel_.scratch(pitch_ * (plan_.y.inputs() + 1));  ///< S, as [source row][position].
  Buffer squares_ = kernel_.scratch(pitch_ * (plan_.y.inputs() + 1));
  /// For each position, over the windows that start there: the least score, not yet divided.
  Buffer least_ = kernel_.scratch(pitch_);
  Buffer column_squares_ = kernel_.scratch(pitch_);  ///< For each position, Q over the source rows.
};

}  // namespace isomorph
