#pragma once

#include <optional>
#include "kernels/tuned/problem.h"
#include "kernels/tuned/toom_cook.h"

namespace isomorph {

/// How patches cover one direction. With dilation, `dilation` interleaved patches make up a group.
struct Patches {
  Patches(const Slide& slide, int outputs) : dilation(slide.dilation), outputs(outputs), extent(slide.result.extent) {}

  Expr count() const { return ceil_div(extent, outputs * dilation) * dilation; }
  /// A patch's first result.
  Expr start(const Expr& patch) const { return patch / dilation * outputs * dilation + patch % dilation; }
  /// How many of the results of the patch at `first` exist.
  Expr size(KernelBuilder& kernel, const Expr& first) const {
    return (extent % (outputs * dilation)).is(0) ? outputs
                                                 : kernel.let(min(ceil_div(extent - first, dilation), outputs));
  }

  std::int64_t dilation;
  int outputs;
  Expr extent;
};

/// The transform in each direction, and how its products are cut up.
struct WinogradPlan {
  ToomCook y;
  ToomCook x;
  Tile tile;
  std::int64_t band_patches = 0;
  double cost = 0;
  double preparing = 0;  ///< As in TaskGrid, but for one patch.
  double fetching = 0;
  double passing = 0;  ///< The cycles to write one patch's transforms and products, and read them on other cores.
  bool is_narrow = false;

  std::int64_t points() const { return static_cast<std::int64_t>(y.products()) * x.products(); }
  std::int64_t weight_points() const { return std::ssize(y.weights()) * std::ssize(x.weights()); }
};

/// None if no transform suits the problem. With `is_narrow`, the weights are kept in 16 bits and each task transforms
/// them for itself.
std::optional<WinogradPlan> cheapest_transform(const Problem& problem, const Machine& machine, bool is_narrow);

}  // namespace isomorph
