#include "kernels/tuned/winograd_plan.h"

#include <algorithm>
#include <cmath>

#include "kernels/tuned/panels.h"

namespace isomorph {
namespace {

constexpr int most_outputs = 5;  ///< Of a patch, in each direction.
constexpr int most_taps = 12;
/// The rows of a tile lie at fixed distances, so they need no register each.
constexpr int most_tile_rows = 10;
constexpr double float_bytes = sizeof(float);

// Costs are counted in vector multiply-adds, as Tile::cost is. These are for each vector.
constexpr double input_transform_cost = 3.5;
constexpr double output_transform_cost = 3;
constexpr double weight_transform_cost = 5;

bool can_transform(const Slide& slide, int outputs) {
  return slide.taps() <= most_taps && slide.stride <= (slide.dilation == 1 ? 2 : 1) &&
         (outputs == 1 || slide.taps() > slide.stride);
}

/// Works out the plan for patches of one size.
class Planner {
 public:
  Planner(const Problem& problem, const Machine& machine, bool is_narrow, int height, int width)
      : problem_(problem),
        machine_(machine),
        is_narrow_(is_narrow),
        plan_{along(problem.y, height), along(problem.x, width)},
        channels_(estimate(problem.channel.extent)),
        columns_(estimate(problem.column.extent)),
        points_(static_cast<double>(plan_.points())),
        weight_count_(static_cast<double>(plan_.weight_points()) * channels_ * columns_),
        l2_bytes_(static_cast<double>(machine.l2_bytes)) {
    const Expr patches = Patches(problem.y, height).count() * Patches(problem.x, width).count();
    patches_ = estimate(patches);
    plan_.tile = choose_tile(machine, problem.step,
                             {patches, problem.column.extent, channels_, problem.most_tile_depth(), most_tile_rows});
    plan_.band_patches = band_patches();
    plan_.cost = cost();
  }

  const WinogradPlan& plan() const { return plan_; }

 private:
  static ToomCook along(const Slide& slide, int outputs) {
    return {outputs, static_cast<int>(slide.taps()), static_cast<int>(slide.stride)};
  }

  /// What one patch keeps in cache: its transformed inputs and products, its source twice over, and its results.
  double patch_bytes() const {
    const int results = plan_.y.outputs() * plan_.x.outputs();
    const double pixels = results * static_cast<double>(problem_.y.stride * problem_.x.stride);
    return float_bytes *
           ((points_ * (channels_ + plan_.tile.columns)) + (2 * pixels * channels_) + (results * columns_));
  }

  /// Weights that stay in cache beside a short band are best; otherwise a long band pays for fetching them again.
  std::int64_t band_patches() const {
    constexpr double least_to_fetch_weights = 18;
    constexpr int least_to_transform_weights = 48;
    constexpr int most_tiles = 8;
    const int rows = plan_.tile.rows;
    const double tile_bytes = patch_bytes() * rows;
    const double beside_weights = (0.6 * l2_bytes_) - (float_bytes * weight_count_);
    const double tiles = beside_weights > 0.7 * tile_bytes
                             ? std::min(beside_weights, 0.15 * l2_bytes_) / tile_bytes
                             : std::max(0.75 * l2_bytes_ / tile_bytes, least_to_fetch_weights / rows);
    std::int64_t patches = std::clamp<std::int64_t>(std::llround(tiles), 1, most_tiles) * rows;
    if (is_narrow_) patches = std::max<std::int64_t>(patches, least_to_transform_weights / rows * rows);
    // With one panel, only bands give a second thread work.
    if (columns_ <= plan_.tile.columns)
      patches = std::min<std::int64_t>(patches, std::llround(std::ceil(patches_ / 2)));
    return patches;
  }

  double cost() const {
    const auto vectors = [&](double count) { return std::ceil(count / machine_.lanes); };
    const double halfway_in = plan_.y.products() * plan_.x.outputs() * static_cast<double>(problem_.x.stride);
    const double halfway_out = plan_.y.outputs() * plan_.x.products();
    const double forward = input_transform_cost * (points_ + halfway_in) * vectors(channels_);
    const double backward = output_transform_cost * (points_ + halfway_out) * vectors(columns_);
    const double work = (plan_.tile.cost * points_ * channels_) + (patches_ * (forward + backward));
    const double bands = std::ceil(patches_ / static_cast<double>(std::max<std::int64_t>(plan_.band_patches, 1)));
    const double total = is_narrow_ ? work + (weight_transform_cost * bands * vectors(weight_count_))
                                    : with_weight_traffic(work, weight_count_, machine_);
    if (problem_.y.taps() > 1 || float_bytes * weight_count_ <= l2_bytes_) return total;

    // Along one direction the plans are close in speed, so large weights should not double for a few percent.
    const double growth = static_cast<double>(plan_.weight_points()) / static_cast<double>(problem_.x.taps());
    return total * (1 + (0.15 * (growth - 1)));
  }

  const Problem& problem_;
  const Machine& machine_;
  bool is_narrow_;
  WinogradPlan plan_;
  double channels_;
  double columns_;
  double points_;
  double weight_count_;  ///< After the transform.
  double l2_bytes_;
  double patches_ = 0;
};

}  // namespace

std::optional<WinogradPlan> cheapest_transform(const Problem& problem, const Machine& machine, bool is_narrow) {
  std::optional<WinogradPlan> best;
  for (int height = 1; height <= most_outputs; ++height) {
    for (int width = 1; width <= most_outputs; ++width) {
      if (height * width == 1 || !can_transform(problem.y, height) || !can_transform(problem.x, width)) continue;
      const Planner planner(problem, machine, is_narrow, height, width);
      if (!best || planner.plan().cost < best->cost) best = planner.plan();
    }
  }
  return best;
}

}  // namespace isomorph
