#pragma once

#include <vector>

#include "kernels/tuned/problem.h"

namespace isomorph {

/// Brings what a later step will touch into the cache, a little at a time, while the multiplies leave memory idle.
class Lookahead {
 public:
  explicit Lookahead(KernelBuilder& kernel) : kernel_(kernel) {}

  /// The new source pixels that the results in `band` need. `channel` is the counter along the source's channels.
  void add_input(const Problem& problem, const Axis& channel, const Band& band);
  /// The results in `band`, and what their epilogue reads, for `count` columns from `first` on.
  void add_output(const Problem& problem, const Band& band, const Expr& first, std::int64_t count);
  /// Cuts the work into `shares`.
  void plan(const Expr& shares);
  void fetch(const Expr& share) const;

 private:
  struct Area {
    std::vector<Expr> loads;  ///< Of the first channel, in terms of the counters below.
    Expr y;
    Expr x;
    Band band;
    std::int64_t channels;
    PixelFinder find;
    Expr pixels_per_share;
  };

  void add(const Expr& formula, const Axis& y, const Axis& x, const Axis& channel, const Expr& first,
           std::int64_t count, const Band& band);

  KernelBuilder& kernel_;
  std::vector<Area> areas_;
};

}  // namespace isomorph
