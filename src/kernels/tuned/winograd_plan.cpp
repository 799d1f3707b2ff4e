#include "kernels/tuned/winograd_plan.h"

#include <algorithm>
#include <cmath>

#include "kernels/tuned/panels.h"
#include "kernels/tuned/plan.h"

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

ToomCook along(const Slide& slide, int outputs) {
  return {outputs, static_cast<int>(slide.taps()), static_cast<int>(slide.stride)};
}

/// Weights that stay in cache beside a short band are best; otherwise a long band pays for fetching them again.
std::int64_t tiles_in_band(int rows, double patch_bytes, double weight_bytes, double l2_bytes) {
  constexpr double least_to_fetch_weights = 18;
  constexpr int most_tiles = 8;
  const double tile_bytes = patch_bytes * rows;
  const double beside_weights = (0.6 * l2_bytes) - weight_bytes;
  const double tiles = beside_weights > 0.7 * tile_bytes
                           ? std::min(beside_weights, 0.15 * l2_bytes) / tile_bytes
                           : std::max(0.75 * l2_bytes / tile_bytes, least_to_fetch_weights / rows);
  return std::clamp<std::int64_t>(std::llround(tiles), 1, most_tiles);
}

/// For patches of `height` x `width` results.
WinogradPlan plan_for(const Problem& problem, const Machine& machine, bool is_narrow, int height, int width) {
  WinogradPlan plan{along(problem.y, height), along(problem.x, width)};
  const double channels = estimate(problem.channel.extent);
  const double columns = estimate(problem.column.extent);
  const auto points = static_cast<double>(plan.points());
  const double weights = static_cast<double>(plan.weight_points()) * channels * columns;  // After the transform.
  const auto l2_bytes = static_cast<double>(machine.l2_bytes);
  const Expr patch_count = Patches(problem.y, height).count() * Patches(problem.x, width).count();
  const double patches = estimate(patch_count);
  plan.tile = choose_tile(machine, problem.step,
                          {patch_count, problem.column.extent, channels, problem.most_tile_depth(), most_tile_rows});

  // What one patch keeps in cache: its transformed inputs and products, its source twice over, and its results.
  const int results = height * width;
  const double pixels = results * static_cast<double>(problem.y.stride * problem.x.stride);
  const double kept = (points * (channels + plan.tile.columns)) + (2 * pixels * channels) + (results * columns);
  const int rows = plan.tile.rows;
  plan.band_patches = tiles_in_band(rows, float_bytes * kept, float_bytes * weights, l2_bytes) * rows;
  constexpr std::int64_t least_to_transform_weights = 48;
  if (is_narrow) plan.band_patches = std::max(plan.band_patches, least_to_transform_weights / rows * rows);

  const auto vectors = [&](double count) { return std::ceil(count / machine.lanes); };
  const double halfway_in = plan.y.products() * width * static_cast<double>(problem.x.stride);
  const double halfway_out = height * plan.x.products();
  const double forward = input_transform_cost * (points + halfway_in) * vectors(channels);
  const double backward = output_transform_cost * (points + halfway_out) * vectors(columns);
  const double work = (plan.tile.cost * points * channels) + (patches * (forward + backward));
  plan.is_narrow = is_narrow;
  plan.passing = cycles_to_fetch(2 * float_bytes * points * (channels + columns));
  plan.preparing = cycles_per_multiply_add * forward;
  plan.fetching = is_narrow ? cycles_per_multiply_add * weight_transform_cost * vectors(weights)
                            : cycles_to_fetch(float_bytes * weights);
  const double bands = std::ceil(patches / static_cast<double>(std::max<std::int64_t>(plan.band_patches, 1)));
  plan.cost = is_narrow ? work + (weight_transform_cost * bands * vectors(weights))
                        : with_weight_traffic(work, weights, machine);

  // Along one direction the plans are close in speed, so large weights should not double for a few percent.
  const double growth = static_cast<double>(plan.weight_points()) / static_cast<double>(problem.x.taps());
  if (problem.y.taps() == 1 && float_bytes * weights > l2_bytes) plan.cost *= 1 + (0.15 * (growth - 1));
  return plan;
}

}  // namespace

std::optional<WinogradPlan> cheapest_transform(const Problem& problem, const Machine& machine, bool is_narrow) {
  std::optional<WinogradPlan> best;
  for (int height = 1; height <= most_outputs; ++height) {
    for (int width = 1; width <= most_outputs; ++width) {
      if (height * width == 1 || !can_transform(problem.y, height) || !can_transform(problem.x, width)) continue;
      WinogradPlan plan = plan_for(problem, machine, is_narrow, height, width);
      if (!best || plan.cost < best->cost) best = std::move(plan);
    }
  }
  return best;
}

}  // namespace isomorph
