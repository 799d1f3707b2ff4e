#include "kernels/tuned/shuffles.h"

#include <algorithm>

namespace isomorph {
namespace {

/// The first `lanes` of the even or the odd lanes of `a` and `b` joined.
Expr alternate(KernelBuilder& kernel, const Expr& a, const Expr& b, int parity, int lanes) {
  std::vector<std::int32_t> pattern;
  for (int lane = 0; lane < lanes; ++lane) pattern.push_back((2 * lane) + parity);
  return kernel.shuffle(a, b, pattern);
}

/// For each `span` of lanes: the even or the odd runs of `a` there, and then those of `b`.
Expr alternate_runs(KernelBuilder& kernel, const Expr& a, const Expr& b, int parity, int run, int span) {
  const int lanes = kernel.lanes_of(a);
  std::vector<std::int32_t> pattern;
  for (int lane = 0; lane < lanes; ++lane) {
    const int source = (((2 * (lane % span / run)) + parity) * run) + (lane % run);
    pattern.push_back((source / span * lanes) + (lane / span * span) + (source % span));
  }
  return kernel.shuffle(a, b, pattern);
}

/// A value that is the same in every lane, such as one that a view repeats, arrives as a scalar.
void fill_lanes(KernelBuilder& kernel, Vectors& square) {
  for (Expr& row : square) {
    if (kernel.lanes_of(row) == 1) row = kernel.shuffle(row, row, std::vector<std::int32_t>(square.size()));
  }
}

}  // namespace

Expr pair_sums(KernelBuilder& kernel, const Expr& a, const Expr& b, int lanes) {
  const Expr even = alternate(kernel, a, b, 0, lanes);
  return kernel.let(even + alternate(kernel, a, b, 1, lanes));
}

Vectors transposed(KernelBuilder& kernel, Vectors square) {
  const int lanes = static_cast<int>(square.size());
  fill_lanes(kernel, square);
  for (int done = 1; done < lanes; done *= 2) {
    Vectors next;
    for (const int parity : {0, 1}) {
      for (int i = 0; i < lanes; i += 2) next.push_back(alternate(kernel, square[i], square[i + 1], parity, lanes));
    }
    square = std::move(next);
  }
  return square;
}

Expr lane_sums(KernelBuilder& kernel, Vectors square) {
  const int lanes = static_cast<int>(square.size());
  fill_lanes(kernel, square);
  // Shuffles inside a group of four lanes are the cheap ones, so most pairs are added there.
  const int group = std::min(lanes, 4);
  for (int done = 1; done < lanes; done *= 2, square.resize(square.size() / 2)) {
    const int run = done < group ? 1 : group;
    const int span = done < group ? group : lanes;
    for (std::size_t i = 0; i < square.size(); i += 2) {
      const Expr even = alternate_runs(kernel, square[i], square[i + 1], 0, run, span);
      square[i / 2] = kernel.let(even + alternate_runs(kernel, square[i], square[i + 1], 1, run, span));
    }
  }
  return square[0];
}

}  // namespace isomorph
