// Winograd convolution. A patch is a small rectangle of results. A thread takes one band of patches through three steps
// inside the cache: transform their inputs, multiply each point of the transform by one panel of weights, and
// transform back. A patch that the transforms would spoil is computed directly.

#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "ir/rewrite_log.h"
#include "kernels/loop_nest.h"
#include "kernels/tuned/lookahead.h"
#include "kernels/tuned/panels.h"
#include "kernels/tuned/winograd_guard.h"
#include "kernels/tuned/winograd_stages.h"
#include "kernels/tuned/winograd_weights.h"
#include "ops/layers.h"

namespace isomorph {
namespace {

/// An odd number of cache lines keeps a tile's rows out of each other's cache sets.
std::int64_t pitch_for(std::int64_t floats) { return (ceil_div(floats, floats_per_line) | 1) * floats_per_line; }

class Winograd {
 public:
  Winograd(KernelBuilder& kernel, const Problem& problem, const WinogradPlan& plan)
      : kernel_(kernel), problem_(problem), plan_(plan) {}

  void emit(const WinogradLimits& limits) {
    TaskGrid grid = bands_.grid(problem_.outer_extents(), 1);
    grid.panels = panels_;
    grid.preparing = plan_.preparing * estimate(bands_.band_rows * bands_.band_width);
    grid.fetching = plan_.fetching;
    // A tile may run past the last patch.
    const Expr patches = bands_.band_rows * bands_.band_width + (tile_.rows - 1);
    const Expr start_of_inputs = ceil_div(patches, floats_per_line) * floats_per_line;
    const auto start_of_products = [&](const Expr& panel) {
      return start_of_inputs + patches * (input_pitch_ + panel * product_pitch_);
    };
    const WinogradStages stages(kernel_, plan_, grid, down_.count() * across_.count(), start_of_products(panels_));

    weights_.lay_out();
    guard_.emplace(kernel_, plan_, limits, source_width(bands_.band_width));
    const Buffer own_inputs = kernel_.scratch(patches * input_pitch_);
    const Buffer own_products = kernel_.scratch(patches * product_pitch_);
    halfway_ = kernel_.scratch(max(source_width(bands_.band_width), plan_.x.products()) * plan_.y.products() * lanes_);
    window_ = kernel_.scratch(channels_ * plan_.y.inputs() * plan_.x.inputs());
    const Buffer own_scores = kernel_.scratch(patches);
    best_score_ = kernel_.scratch(1);
    stages.share([&](const BandShare& share, const WinogradStages::Work& work) {
      const Problem part = problem_.at(share.position);
      const Band band = bands_.at(kernel_, share.position);
      scores_ = work.place(own_scores, 0);
      inputs_ = work.place(own_inputs, start_of_inputs);
      kernel_.branch(work.inputs.first < work.inputs.limit, [&] { transform_inputs(part, band, work.inputs); });
      share.for_panels([&](const Expr& panel, const Span& mine) {
        products_ = work.place(own_products, start_of_products(panel));
        const Span points = work.points(panel);
        const Expr is_needed = !work.is_unstaged || best_score_[0] >= guard_->least_score(panel);
        kernel_.branch(is_needed && points.first < points.limit,
                       [&] { multiply(part, band, panel, mine, points, work.is_unstaged); });
        kernel_.branch(work.makes_outputs, [&] { transform_outputs(part, band, panel, mine); });
      });
    });
  }

 private:
  Band pixels_of(const Band& patches) const {
    return {down_.start(patches.y), across_.start(patches.x), patches.rows * down_.outputs,
            patches.width * across_.outputs};
  }

  /// At least the source positions from the start of one patch to the end of the last of `count`.
  Expr source_width(const Expr& count) const {
    const Slide& x = problem_.x;
    return ((count - 1) * across_.outputs + (x.dilation - 1) * (across_.outputs - 1)) * x.stride +
           (plan_.x.inputs() - 1) * x.dilation + 1;
  }
  /// Between the two directions of a transform: one vector for each position and row.
  Expr halfway_at(const Expr& position, const Expr& row, const Expr& vector) const {
    return (position * plan_.y.products() + row) * lanes_ + kernel_.lane(kernel_.lanes_of(vector));
  }

  static Expr padded_input(const Problem& part, const Expr& y, const Expr& x, const Expr& channels) {
    return when(part.y.covers(y) && part.x.covers(x), part.input_at(y, x, channels), constant(DType::f32, 0));
  }

  /// Down the columns first, which neighbouring patches share, and then along each patch's rows.
  void transform_inputs(const Problem& part, const Band& band, const Span& patches) {
    kernel_.store(best_score_, 0, constant(DType::f32, 0) - 1);
    for_rows(kernel_, band, patches, [&](const Expr& row, const Span& in_row) {
      const Expr first = kernel_.let(across_.start(band.x + in_row.first));
      const Expr left = first * part.x.stride - part.x.pad;
      const Expr width = kernel_.let(source_width(in_row.limit - in_row.first));
      const Expr top = down_.start(band.y + row) * part.y.stride - part.y.pad;
      guard_->measure(part, top, left, width, down_.size(kernel_, down_.start(band.y + row)));
      kernel_.for_vectors(channels_, lanes_, [&](const Expr& channels) {
        kernel_.loop(width, [&](const Expr& position) {
          const auto window = unrolled(plan_.y.inputs(), [&](int i) {
            return kernel_.let(padded_input(part, top + i * part.y.dilation, left + position, channels));
          });
          for (int i = 0; const Expr& value : plan_.y.input(window))
            kernel_.store(halfway_, halfway_at(position, i++, channels), value);
        });
        for_span(kernel_, band.width, in_row, [&](const Expr& patch) {
          const Expr start = kernel_.let((across_.start(band.x + patch) - first) * part.x.stride);
          kernel_.loop(plan_.y.products(), [&](const Expr& y) {
            const auto window = unrolled(plan_.x.inputs(), [&](int i) {
              return kernel_.let(halfway_[halfway_at(start + i * part.x.dilation, y, channels)]);
            });
            const Buffer to =
                inputs_.from((row * band.width + patch) * input_pitch_ + y * plan_.x.products() * channels_);
            for (int x = 0; const Expr& value : plan_.x.input(window))
              kernel_.store(to, channels + channels_ * x++, value);
          });
        });
      });
      for_span(kernel_, band.width, in_row, [&](const Expr& patch) {
        const Expr start = kernel_.let(across_.start(band.x + patch));
        const Expr score =
            kernel_.let(guard_->score(part, (start - first) * part.x.stride, across_.size(kernel_, start)));
        kernel_.store(scores_, row * band.width + patch, score);
        kernel_.store(best_score_, 0, max(best_score_[0], score));
      });
    });
  }

  /// Rows past the last patch hold leftovers, and their products are never read.
  void multiply(const Problem& part, const Band& band, const Expr& panel, const Span& patches, const Span& points,
                const Expr& looks_ahead) {
    const std::int64_t size = channels_ * tile_.columns;
    const Expr tiles = kernel_.let(ceil_div(patches.limit - patches.first, tile_.rows));
    const Expr all_tiles = kernel_.let(ceil_div(band.rows * band.width, tile_.rows));
    const Expr tiles_before = kernel_.let(patches.first / tile_.rows);
    Lookahead inputs(kernel_);
    inputs.add_input(part, part.channel, pixels_of(bands_.after(kernel_, band)));
    inputs.plan(all_tiles * plan_.points() * panels_);
    Lookahead outputs(kernel_);
    outputs.add_output(part, pixels_of(band), panel * tile_.columns, tile_.columns);
    outputs.plan(all_tiles * plan_.points());
    const double usual_tiles = std::ceil(estimate(bands_.band_rows * bands_.band_width) / tile_.rows);
    const bool streams =
        streams_from_memory(static_cast<double>(size * plan_.weight_points() * panels_), kernel_.machine());
    for_rows(kernel_, {0, 0, plan_.y.products(), plan_.x.products()}, points, [&](const Expr& y, const Span& in_row) {
      weights_.prepare_row(panel, y);
      for_span(kernel_, plan_.x.products(), in_row, [&](const Expr& x) {
        const Expr point = y * plan_.x.products() + x;
        const Buffer weights = weights_.at(panel, y, x);
        kernel_.loop(tiles, [&](const Expr& tile) {
          kernel_.branch(looks_ahead, [&] {
            inputs.fetch((panel * plan_.points() + point) * all_tiles + tiles_before + tile);
            outputs.fetch(tiles_before * plan_.points() + point * tiles + tile);
          });
          const Expr patch = patches.first + tile * tile_.rows;
          const Buffer first = inputs_.from(patch * input_pitch_ + point * channels_);
          TileOperands operands{.left = first, .loops = {{channels_, 1}}, .panel = weights, .step = problem_.step};
          if (streams) {
            operands.stream =
                weights_.upcoming(panel, point, weights, std::llround(usual_tiles)).after(tile * channels_);
          }
          const Buffer to = products_.from(patch * product_pitch_ + point * tile_.columns);
          multiply_rows(operands, to, patches.limit - patch, tile_.rows);
        });
      });
    });
  }

  /// With a tile of `rows` or, if only a few are `left`, a lower one.
  void multiply_rows(TileOperands operands, const Buffer& to, const Expr& left, int rows) {
    const int fewer = rows - ((tile_.rows + 2) / 3);
    const auto emit_tile = [&] {
      for (int row = 0; row < rows; ++row) operands.rows.emplace_back(row * input_pitch_);
      store_sums(kernel_, multiply_tile(kernel_, tile_, operands), to, product_pitch_);
    };
    kernel_.branch(fewer < 1 ? boolean(true) : left > fewer, emit_tile,
                   [&, operands] { multiply_rows(operands, to, left, fewer); });
  }

  void transform_outputs(const Problem& part, const Band& band, const Expr& panel, const Span& patches) {
    const Expr count = kernel_.let(piece_of(part.column.extent, tile_.columns, panel));
    for_rows(kernel_, band, patches, [&](const Expr& row, const Span& in_row) {
      for_span(kernel_, band.width, in_row, [&](const Expr& patch) {
        const Buffer products = products_.from((row * band.width + patch) * product_pitch_);
        const Expr top = kernel_.let(down_.start(band.y + row));
        const Expr left = kernel_.let(across_.start(band.x + patch));
        const Band results{top, left, down_.size(kernel_, top), across_.size(kernel_, left)};
        const Register is_spoilt =
            kernel_.declare(!(scores_[row * band.width + patch] >= guard_->least_score(panel)), 1);
        kernel_.branch(!kernel_.read(is_spoilt), [&] {
          kernel_.for_vectors(count, lanes_, [&](const Expr& column) {
            const Expr probe = transform_patch(part, results, products.from(column), panel * tile_.columns + column);
            kernel_.write(is_spoilt, kernel_.read(is_spoilt) || kernel_.any(probe != 0));
          });
        });
        kernel_.rarely(kernel_.read(is_spoilt), [&] { compute_directly(part, results, panel, count, products); });
      });
    });
  }

  void finish(const Problem& part, const Band& results, const Expr& y, const Expr& x, const Expr& columns,
              const Expr& total) {
    part.finish(kernel_, results.y + y * part.y.dilation, results.x + x * part.x.dilation, columns, total);
  }

  /// Returns 0, or NaN if the transforms met or made anything that is not finite.
  Expr transform_patch(const Problem& part, const Band& results, const Buffer& products, const Expr& columns) {
    kernel_.loop(plan_.x.products(), [&](const Expr& x) {
      std::vector<Expr> down;
      for (int y = 0; y < plan_.y.products(); ++y)
        down.push_back(kernel_.let(products[(y * plan_.x.products() + x) * tile_.columns]));
      for (int y = 0; const Expr& value : plan_.y.output(down))
        kernel_.store(halfway_, halfway_at(x, y++, columns), value);
    });
    const Register probe = kernel_.declare(constant(DType::f32, 0), kernel_.lanes_of(columns));
    kernel_.loop(results.rows, [&](const Expr& y) {
      std::vector<Expr> across;
      for (int x = 0; x < plan_.x.products(); ++x) across.push_back(kernel_.let(halfway_[halfway_at(x, y, columns)]));
      const std::vector<Expr> totals = plan_.x.output(across);
      const Expr all = std::accumulate(totals.begin() + 1, totals.end(), totals.front());
      kernel_.write(probe, fma(all, 0.0, kernel_.read(probe)));
      for (int x = 0; x < plan_.x.outputs(); ++x) {
        kernel_.branch(x < results.width, [&] { finish(part, results, y, x, columns, totals[x]); });
      }
    });
    return kernel_.read(probe);
  }

  /// The plain sums of one patch, in tiles of its pixels. They pass through `sums`.
  void compute_directly(const Problem& part, const Band& results, const Expr& panel, const Expr& count,
                        const Buffer& sums) {
    const std::int64_t row_pitch = plan_.x.inputs() * channels_;
    kernel_.loop(plan_.y.inputs(), [&](const Expr& y) {
      kernel_.loop(plan_.x.inputs(), [&](const Expr& x) {
        const Expr row = results.y * part.y.stride + y * part.y.dilation - part.y.pad;
        const Expr position = results.x * part.x.stride + x * part.x.dilation - part.x.pad;
        kernel_.for_vectors(channels_, lanes_, [&](const Expr& channels) {
          kernel_.store(window_, y * row_pitch + x * channels_ + channels, padded_input(part, row, position, channels));
        });
      });
    });

    const int width = plan_.x.outputs();
    const int pixels = plan_.y.outputs() * width;
    const std::int64_t rows = ceil_div(pixels, ceil_div(pixels, tile_.rows));
    kernel_.loop(ceil_div(results.rows * width, rows), [&](const Expr& number) {
      // The last tile overlaps the one before it.
      const Expr first = kernel_.let(min(number * rows, pixels - rows), pixels);
      TileOperands operands{.left = window_, .panel = weights_.plain(panel)};
      operands.loops = {{part.y.taps(), row_pitch}, {part.x.taps() * channels_, 1}};
      for (int row = 0; row < rows; ++row) {
        const Expr pixel = first + row;
        operands.rows.push_back(
            kernel_.let(pixel / width * part.y.stride * row_pitch + pixel % width * part.x.stride * channels_));
      }
      store_sums(kernel_, multiply_tile(kernel_, tile_, operands), sums.from(first * tile_.columns), tile_.columns);
    });

    // Narrow vectors that divide the columns keep this rare code to one copy.
    const auto lanes =
        static_cast<int>(std::gcd(std::gcd<std::int64_t>(lanes_, tile_.columns), part.column.extent.payload()));
    kernel_.loop(results.rows, [&](const Expr& y) {
      kernel_.loop(results.width, [&](const Expr& x) {
        kernel_.loop(count / lanes, [&](const Expr& vector) {
          const Expr columns = vector * lanes + kernel_.lane(lanes);
          finish(part, results, y, x, panel * tile_.columns + columns, sums[(y * width + x) * tile_.columns + columns]);
        });
      });
    });
  }

  KernelBuilder& kernel_;
  const Problem& problem_;
  const WinogradPlan& plan_;
  const Tile& tile_ = plan_.tile;
  int lanes_ = kernel_.machine().lanes;
  std::int64_t channels_ = problem_.channel.extent.payload();
  std::int64_t panels_ = ceil_div(problem_.column.extent.payload(), tile_.columns);
  Patches down_{problem_.y, plan_.y.outputs()};
  Patches across_{problem_.x, plan_.x.outputs()};
  /// Of patches.
  Bands bands_{
      down_.count(), across_.count(), plan_.band_patches, tile_.rows,
      provably(across_.count() * 2 <= plan_.band_patches * 3) ? across_.count().bounds().high : plan_.band_patches};
  std::int64_t input_pitch_ = pitch_for(plan_.points() * channels_);
  std::int64_t product_pitch_ = pitch_for(plan_.points() * tile_.columns);
  WinogradWeights weights_{kernel_, problem_, plan_};
  std::optional<WinogradGuard> guard_;
  Buffer inputs_;    ///< [patch][point][channel]
  Buffer products_;  ///< [patch][point][column of the panel]
  Buffer halfway_;
  Buffer scores_;      ///< [patch]
  Buffer best_score_;  ///< Of the band.
  Buffer window_;      ///< The inputs of one patch, as [row][position][channel].
};

std::optional<KernelPlan> settle(const Problem& problem, const WinogradPlan& plan, const Constants& constants) {
  const auto limits = winograd_limits(problem, constants);
  if (!limits || !may_rewrite<"winograd">()) return std::nullopt;
  return KernelPlan{fmt::format("winograd {}x{} {}", plan.y.outputs(), plan.x.outputs(), plan.tile.name()),
                    [=](KernelBuilder& kernel) { Winograd(kernel, problem, plan).emit(*limits); }};
}

}  // namespace

std::optional<Proposal> plan_winograd(const Problem& problem, const Machine& machine, const Constants& constants) {
  const bool has_taps = problem.y.taps() * problem.x.taps() > 1;
  if (!has_taps || problem.is_depthwise || problem.step.input != DType::f32 || problem.is_exact) return std::nullopt;
  // An image that turns out not much larger than such a dilation would fill its patches with padding.
  constexpr std::int64_t most_dilation_of_any_image = 4;
  if (problem.y.dilation > most_dilation_of_any_image && !problem.y.source.extent.as_integer()) return std::nullopt;
  const KnownWeights known(problem, constants);
  if (!known.tensor || known.starts.size() != 1) return std::nullopt;
  // An image that arrives plane by plane would have to be gathered.
  if (stride_along(problem.input, problem.channel.at) != 1) return std::nullopt;
  const bool is_narrow = storage_for(known.tensor.elements<float>(), machine.converts_f16) != DType::f32;
  const auto plan = cheapest_transform(problem, machine, is_narrow);
  if (!plan) return std::nullopt;
  constexpr double reads_of_each_input = 3;  // Rows of patches overlap, and the guard reads them too.
  const Expr vectors = problem.y.source.extent * problem.x.source.extent * ceil_div(problem.words(), machine.lanes);
  const double reading = reads_of_each_input * problem.cost_of_input(machine) * estimate(vectors);
  // The direct method rounds less, so this one asks more than it takes, and loses a near tie.
  const double cycles = problem.cycles((plan->cost + reading) / 0.9);
  return Proposal{{"winograd", cycles}, [&, plan] { return settle(problem, *plan, constants); }};
}

}  // namespace isomorph
