#pragma once

#include <vector>

#include "kernels/tuned/source.h"
#include "kernels/tuned/tile.h"

namespace isomorph {

/// The right operand of a product, cut into panels as wide as a tile and laid out in the order in which they are
/// read. Known weights are packed now; others by each task, for itself.
class Panels {
 public:
  Panels(KernelBuilder& kernel, const Problem& problem, const KnownWeights& known, const Tile& tile,
         std::vector<ReductionAxis> reduction);

  const Expr& count() const { return count_; }
  Expr columns_in(const Expr& panel) const;
  /// Makes a panel ready for the outer index `outer`.
  Buffer prepare(const Index& outer, const Expr& panel) const;

 private:
  Tensor pack(const KnownWeights& known) const;

  KernelBuilder& kernel_;
  const Problem& problem_;
  Tile tile_;
  std::vector<ReductionAxis> reduction_;
  Expr count_;
  Buffer buffer_;
};

/// Whether so many weights are read from beyond the core's own cache on each run.
bool streams_from_memory(double count, const Machine& machine);

}  // namespace isomorph
