#pragma once

#include <vector>

#include "kernels/tuned/source.h"

namespace isomorph {

/// The right operand of a product, cut into panels as wide as a tile and laid out in the order in which they are
/// read. Known weights are packed when compiling; others by each task, for itself.
class Panels {
 public:
  Panels(KernelBuilder& kernel, const Problem& problem, const Tile& tile, std::vector<ReductionAxis> reduction)
      : kernel_(kernel), problem_(problem), tile_(tile), reduction_(std::move(reduction)) {}

  /// Packs known weights, or makes room for a task's panel. Call it before `prepare`.
  void lay_out();
  const Expr& count() const { return count_; }
  bool are_known() const { return buffer_.id != Buffer::scratch; }
  Expr columns_in(const Expr& panel) const { return piece_of(problem_.column.extent, tile_.columns, panel); }
  /// Makes a panel ready for the outer index `outer`.
  Buffer prepare(const Index& outer, const Expr& panel) const;
  /// A tile's `sum` of plain inputs, as that of inputs less their zero point.
  Expr corrected(const Expr& sum, const Index& outer, const Expr& panel, const Expr& column) const;

 private:
  bool needs_totals() const { return problem_.zero_point.defined() && !problem_.zero_point.is(0); }
  Tensor pack(const KnownWeights& known) const;
  Tensor totals_of(const Tensor& packed) const;
  void total_at_run_time() const;

  KernelBuilder& kernel_;
  const Problem& problem_;
  Tile tile_;
  std::vector<ReductionAxis> reduction_;
  Expr count_ = ceil_div(problem_.column.extent, tile_.columns);
  Buffer buffer_;  ///< An element is one word of one column.
  Buffer totals_;  ///< Of each column's weights; times the zero point unless only the weights are known.
};

/// f32 weights in the type that `storage_for` gives.
Tensor in_fewest_bits(const Tensor& weights, const Machine& machine);

/// The time of `multiply_adds` of vectors with `count` weights, which come from memory meanwhile, but do not hide
/// behind them entirely.
double with_weight_traffic(double multiply_adds, double count, const Machine& machine);
/// Whether so many weights are read from beyond the core's own cache on each run.
bool streams_from_memory(double count, const Machine& machine);

}  // namespace isomorph
