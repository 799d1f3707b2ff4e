#include "kernels/tuned/shuffles.h"

namespace isomorph {
namespace {

/// The first `lanes` of the even or the odd lanes of `a` and `b` joined.
Expr alternate(KernelBuilder& kernel, const Expr& a, const Expr& b, int parity, int lanes) {
  std::vector<std::int32_t> pattern;
  for (int lane = 0; lane < lanes; ++lane) pattern.push_back((2 * lane) + parity);
  return kernel.shuffle(a, b, pattern);
}

}  // namespace

Expr pair_sums(KernelBuilder& kernel, const Expr& a, const Expr& b, int lanes) {
  const Expr even = alternate(kernel, a, b, 0, lanes);
  return kernel.let(even + alternate(kernel, a, b, 1, lanes));
}

Vectors transposed(KernelBuilder& kernel, Vectors square) {
  const int lanes = static_cast<int>(square.size());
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
  for (; square.size() > 1; square.resize(square.size() / 2)) {
    for (std::size_t i = 0; i < square.size(); i += 2)
      square[i / 2] = pair_sums(kernel, square[i], square[i + 1], lanes);
  }
  return square[0];
}

}  // namespace isomorph
