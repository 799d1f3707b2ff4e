#pragma once

#include <vector>

#include "kernels/builder.h"

namespace isomorph {

/// Keeps a long sum of floats from drifting, as one does whose total has grown large beside its terms. The registers
/// take a chunk of terms at a time, and hand it to f64 totals in scratch, which a short sum never touches.
class Subtotals {
 public:
  /// Each of `sums`, which hold zero, is about to take `terms` terms.
  Subtotals(KernelBuilder& kernel, std::vector<Register> sums, const Expr& terms);

  /// Stands for each of the nested loops that add terms. `terms_per_trip` counts those of the loops inside.
  void loop(const Expr& counter, const Expr& first, const Expr& limit, const Expr& terms_per_trip,
            const KernelBuilder::Body& body);
  /// Leaves the whole sums in the registers.
  void finish();

 private:
  /// If the sum is long, visits each register with the place of its totals.
  void for_each_sum(const std::function<void(Register, const Expr&)>& visit);

  KernelBuilder& kernel_;
  std::vector<Register> sums_;
  DType dtype_;
  std::vector<int> lanes_;
  Expr is_long_ = boolean(false);
  Buffer totals_;
};

}  // namespace isomorph
