#include "kernels/tuned/product_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ir/rewrite_log.h"
#include "kernels/loop_nest.h"
#include "kernels/tuned/borders.h"
#include "kernels/tuned/panels.h"

namespace isomorph {
namespace {

/// Where each pixel is read just once, the batch and both directions may be one long row.
Problem flattened(Problem problem) {
  for (const Slide* slide : {&problem.y, &problem.x}) {
    if (slide->taps() != 1 || slide->is_padded()) return problem;
  }
  if (!may_rewrite<"product-flatten">()) return problem;
  problem.input = problem.input_at(problem.y.result.at * problem.y.stride, problem.x.result.at * problem.x.stride,
                                   problem.channel.at);
  const std::array formulas{&problem.input, &problem.weight, &problem.offset, &problem.value};
  Axis row = problem.y.result;
  Axis position = problem.x.result;
  const auto absorb = [&](Axis& outer) {
    const Expr merged = merge_counters(outer.at, position.at, formulas);
    if (!merged.defined()) return false;
    position.at = merged;
    position.extent = position.extent * std::exchange(outer, {}).extent;
    return true;
  };
  if (absorb(row)) {
    for (auto axis = problem.outer.rbegin(); axis != problem.outer.rend(); ++axis) {
      if (mentions(problem.weight, axis->at) || !absorb(*axis)) break;
    }
  }
  problem.y = {.result = row, .source = row};
  problem.x = {.result = position, .source = position};
  return problem;
}

Tile plan_tile(const Problem& problem, const Machine& machine, bool can_share_vectors) {
  return choose_tile(machine, problem.step,
                     {.rows = problem.y.result.extent * problem.x.result.extent,
                      .columns = problem.column.extent,
                      .length = std::max(1.0, estimate(problem.length())),
                      .most_depth = can_share_vectors ? problem.most_tile_depth() : 1});
}

/// A band stays in cache while every panel passes over it. The more weights there are, the longer it must be to pay
/// for fetching them.
Bands plan_bands(const Problem& problem, const Machine& machine, const Tile& tile, bool wants_long_bands) {
  const Slide& y = problem.y;
  const Slide& x = problem.x;
  const auto l2 = static_cast<double>(machine.l2_bytes);
  const double word_bytes = size_of(problem.step.sum);
  const double pixel_bytes = word_bytes * std::max(1.0, estimate(problem.words() * y.stride * x.stride));
  const bool has_heavy_weights = word_bytes * estimate(problem.length() * problem.column.extent) > l2 / 2;
  const double light_share = y.taps() * x.taps() > 1 ? 0.125 : 0.03;
  const double budget = l2 * (has_heavy_weights ? 0.4 : light_share);
  const double least_pixels = wants_long_bands ? 256 : 96;
  constexpr std::int64_t most_pixels = 1024;
  const double pixels = std::clamp<double>(budget / pixel_bytes, least_pixels, most_pixels);
  return {y.result.extent, x.result.extent, std::llround(pixels), tile.rows,
          y.result.extent.is(1) ? std::llround(pixels) : most_pixels};
}

bool pads_with_zero(const Problem& problem) { return !problem.zero_point.defined() || problem.zero_point.is(0); }

/// A dilated window reaches far, so a staged band would be mostly margin, and much of that padding.
bool should_cut_at_borders(const Problem& p) {
  const auto reaches_far = [&](const Slide& slide) {
    return slide.dilation > 1 && slide.is_padded() && (p.y.taps() > 1 || live_share(slide) < 0.9);
  };
  return (reaches_far(p.y) || reaches_far(p.x)) && !p.producer && pads_with_zero(p) && p.input.op() == Op::load &&
         stride_along(p.input, p.channel.at) == 1;
}

/// Padding adds nothing if it is zero. Leaving it out pays along the borders of a small image with a long sum.
bool should_skip_padding(const Problem& p, const Staging& staging, const Constants& constants) {
  const bool is_worthwhile =
      p.y.is_padded() && estimate(p.y.result.extent) <= 128 && (p.step.is_narrow() || estimate(p.length()) >= 256);
  return pads_with_zero(p) && is_worthwhile && staging.has_adjacent_channels() && has_finite_weights(p, constants);
}

/// An epilogue for each register costs compile time, which a short reduction repays.
bool should_finish_in_registers(const Problem& problem, const Tile& tile) {
  // Rows that are just the batch, as in a recurrent cell, are mostly fewer than a tile.
  if (problem.may_have_few_rows() && problem.x.result.extent.is_symbol()) return false;
  const auto columns = problem.column.extent.as_integer();
  const bool has_one_width = columns && (*columns <= tile.columns || *columns % tile.columns == 0);
  const double length = estimate(problem.length());
  const double most_operations = problem.step.sum == DType::i32 && length <= 32 ? 1200 : 600;
  return has_one_width && length <= 128 && cost_of(problem.value) * tile.rows * tile.vectors < most_operations;
}

KernelPlan settle(const Problem& given, const Machine& machine, const Constants& constants) {
  const MultiplyStep& step = given.step;
  if (step.input == DType::u8) note_choice<"product-bytes">();
  if (step.input == DType::i16) note_choice<"product-shorts">();
  if (step.input == DType::bf16) note_choice<"product-bf16">();
  if (step.input == DType::f64) note_choice<"product-f64">();
  const Problem problem = given.producer ? given : flattened(given);
  const auto knows_weights = static_cast<bool>(KnownWeights(problem, constants).tensor);
  const bool may_cut = knows_weights && should_cut_at_borders(problem) && has_finite_weights(problem, constants) &&
                       may_rewrite<"product-cut-at-borders">();
  const Staging staging(problem, may_cut);
  const bool cuts = may_cut && !staging.is_staged;
  if (!knows_weights) note_choice<"product-pack-at-run-time">();
  const Tile tile = plan_tile(problem, machine, staging.has_adjacent_channels() && knows_weights);
  if (tile.depth > 1) note_choice<"product-shared-vectors">();
  // Weights that are not known are packed again for each band, and each cut leaves part of a tile empty.
  ProductPlan plan{problem, staging, tile, plan_bands(problem, machine, tile, !knows_weights || cuts)};
  plan.cuts_at_borders = cuts;
  plan.skips_padding =
      cuts || (should_skip_padding(problem, staging, constants) && may_rewrite<"product-skip-padding">());
  plan.finishes_in_registers =
      should_finish_in_registers(problem, tile) && may_rewrite<"product-finish-in-registers">();

  const std::string_view source = staging.is_staged ? "staged" : "direct";
  std::string method = fmt::format("{} {}", problem.producer ? "depthwise + pointwise" : source, tile.name());
  if (step.is_narrow()) method += fmt::format(" {} into {}", name_of(step.input), name_of(step.sum));
  if (step.input == DType::f64) method += " f64";
  if (cuts) method += " cut at borders";
  return {method, [plan](KernelBuilder& kernel) { emit_product(kernel, plan); }};
}

}  // namespace

std::optional<Proposal> plan_product(const Problem& problem, const Machine& machine, const Constants& constants) {
  if (problem.is_depthwise || problem.quantised) return std::nullopt;
  constexpr double staging_cost = 3;  // For each vector.
  const double length = estimate(problem.length());
  const Expr staged = problem.y.source.extent * problem.x.source.extent * ceil_div(problem.words(), machine.lanes);
  const double live = should_cut_at_borders(problem) ? live_share(problem.y) * live_share(problem.x) : 1;
  const double staging = (staging_cost + (problem.producer ? 0 : cost_of(problem.input) - 2)) * estimate(staged);
  const double work = (plan_tile(problem, machine, true).cost * length * live) + staging;
  double cycles = problem.cycles(with_weight_traffic(work, length * estimate(problem.column.extent), machine));
  if (problem.producer) cycles += plan_depthwise(*problem.producer, machine, constants)->cycles;
  return Proposal{{"product", cycles}, [&] { return settle(problem, machine, constants); }};
}

}  // namespace isomorph
