#include "kernels/tuned/shuffles.h"

#include <algorithm>

namespace isomorph {
namespace {

/// For each `span` of lanes: the even or the odd runs of `a` there, and then those of `b`. Gives the first `count`.
Expr alternate(KernelBuilder& kernel, const Expr& a, const Expr& b, int parity, int count, int span, int run = 1) {
  const int lanes = kernel.lanes_of(a);
  const auto pattern = unrolled(count, [&](int lane) {
    const int source = (((2 * (lane % span / run)) + parity) * run) + (lane % run);
    return (source / span * lanes) + (lane / span * span) + (source % span);
  });
  return kernel.shuffle(a, b, pattern);
}

/// The lanes of one half of `a` and of `b`, in turn.
Expr interleave(KernelBuilder& kernel, const Expr& a, const Expr& b, int half) {
  const int lanes = kernel.lanes_of(a);
  return kernel.shuffle(
      a, b, unrolled(lanes, [&](int lane) { return (lane % 2 * lanes) + (half * lanes / 2) + (lane / 2); }));
}

/// The even runs plus the odd ones.
Expr add_runs(KernelBuilder& kernel, const Expr& a, const Expr& b, int count, int span, int run) {
  const Expr even = alternate(kernel, a, b, 0, count, span, run);
  return kernel.let(even + alternate(kernel, a, b, 1, count, span, run));
}

/// A value that is the same in every lane, such as one that a view repeats, arrives as a scalar.
void fill_lanes(KernelBuilder& kernel, Vectors& square) {
  for (Expr& row : square) {
    if (kernel.lanes_of(row) == 1) row = kernel.shuffle(row, row, std::vector<std::int32_t>(square.size()));
  }
}

}  // namespace

Expr pair_sums(KernelBuilder& kernel, const Expr& a, const Expr& b, int lanes) {
  return add_runs(kernel, a, b, lanes, kernel.lanes_of(a), 1);
}

Vectors transposed(KernelBuilder& kernel, Vectors square) {
  const int lanes = static_cast<int>(square.size());
  fill_lanes(kernel, square);
  for (int done = 1; done < lanes; done *= 2) {
    square = unrolled(lanes, [&](int i) {
      // Either transposes. For bytes, only the first is a quick instruction.
      if (size_of(square[0].dtype()) == 1) return interleave(kernel, square[i / 2], square[(i + lanes) / 2], i % 2);
      return alternate(kernel, square[2 * i % lanes], square[(2 * i % lanes) + 1], 2 * i / lanes, lanes, lanes);
    });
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
    for (std::size_t i = 0; i < square.size(); i += 2)
      square[i / 2] = add_runs(kernel, square[i], square[i + 1], lanes, span, run);
  }
  return square[0];
}

}  // namespace isomorph
