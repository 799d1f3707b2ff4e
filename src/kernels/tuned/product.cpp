// Direct convolution and matrix products. A task multiplies one band of pixels by one panel of weights, a tile at a
// time.

#include "kernels/tuned/product.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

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

class Product {
 public:
  Product(KernelBuilder& kernel, const Problem& problem, const Problem* depthwise)
      : kernel_(kernel),
        problem_(depthwise != nullptr ? problem : flattened(problem)),
        source_(kernel, problem_, depthwise),
        known_(problem_, kernel.constants()),
        tile_(plan_tile()),
        bands_(plan_bands(depthwise != nullptr)) {
    source_.reserve(bands_);
    panels_.emplace(kernel, problem_, known_, tile_, source_.reduction());
    spill_ = kernel.scratch(tile_.rows * tile_.columns, problem_.factors.sum);
    if (tile_.depth > 1) note_choice<"product-shared-vectors">();
    skips_padding_ = should_skip_padding() && may_rewrite<"product-skip-padding">();
    const auto orders = skips_padding_ ? borders_first(problem_, bands_, tile_.rows) : std::nullopt;
    if (orders) orders_ = kernel.constants().add(*orders);
    finishes_in_registers_ = should_finish_in_registers() && may_rewrite<"product-finish-in-registers">();
  }

  std::string emit() {
    Shape grid = problem_.outer_extents();
    grid.insert(grid.end(), {bands_.down, bands_.across, panels_->count()});
    if (source_.is_staged()) kernel_.set_run(panels_->count());
    kernel_.tasks(product(grid), [&](const Expr& number, const Expr& is_first) {
      const Index position = split_position(kernel_, number, grid);
      const Band band = bands_.at(kernel_, position.end()[-3], position.end()[-2]);
      const Expr& panel = position.back();
      Lookahead ahead(kernel_);
      source_.prepare(position, band, is_first || panel == 0, bands_.after(kernel_, band), ahead);
      const Task task{position,
                      problem_.at(position),
                      band,
                      finder_for(band, position.end()[-3] * bands_.across + position.end()[-2]),
                      kernel_.let(band.rows * band.width),
                      panel,
                      panels_->prepare(position, panel)};
      const Expr tiles = kernel_.let(ceil_div(task.pixels, tile_.rows));
      ahead.plan(tiles * panels_->count());
      const Stream next_panel = stream_for(task, tiles);
      kernel_.loop(tiles, [&](const Expr& tile) {
        ahead.fetch(panel * tiles + tile);
        emit_tile(task, tile * tile_.rows, next_panel.after(tile * problem_.steps()));
      });
    });
    const Factors& factors = problem_.factors;
    const std::string types =
        factors.dot ? fmt::format(" {} into {}", name_of(factors.input), name_of(factors.sum)) : "";
    return fmt::format("{} {}{}", source_.method(), tile_.name(), types);
  }

 private:
  /// The row and position in its band of a tile's pixel.
  using Finder = std::function<std::pair<Expr, Expr>(const Expr&)>;
  struct Task {
    Index position;
    Problem problem;
    Band band;
    Finder find;
    Expr pixels;
    Expr panel;
    Buffer weights;
  };
  using TileSums = std::vector<std::vector<Sums>>;

  // Planning

  double weight_count() const { return estimate(problem_.steps() * problem_.column.extent); }
  bool streams_weights() const {
    return known_.tensor != nullptr && streams_from_memory(weight_count(), kernel_.machine());
  }
  /// A count of rows that only the call decides may be a handful of tokens, or one.
  bool may_have_few_rows() const { return problem_.y.result.extent.is(1) && !problem_.x.result.extent.as_integer(); }

  Tile plan_tile() const {
    const bool can_share_vectors = source_.has_adjacent_channels() && known_.tensor != nullptr;
    Machine machine = kernel_.machine();
    if (problem_.factors.dot == Dot::shorts) --machine.registers;  // Products wait there to be added.
    return choose_tile(machine, {.rows = problem_.y.result.extent * problem_.x.result.extent,
                                 .columns = problem_.column.extent,
                                 .steps = std::max(1.0, estimate(problem_.steps())),
                                 .most_depth = can_share_vectors ? problem_.most_tile_depth() : 1});
  }

  /// A band stays in cache while every panel passes over it. The more weights there are, the longer it must be to
  /// pay for fetching them.
  Bands plan_bands(bool has_depthwise) const {
    const Slide& y = problem_.y;
    const Slide& x = problem_.x;
    const auto l2 = static_cast<double>(kernel_.machine().l2_bytes);
    const double pixel_bytes = sizeof(float) * std::max(1.0, estimate(problem_.words() * y.stride * x.stride));
    const bool has_heavy_weights = sizeof(float) * weight_count() > l2 / 2;
    const double light_share = y.taps() * x.taps() > 1 ? 0.125 : 0.03;
    const double budget = l2 * (has_heavy_weights ? 0.4 : light_share);
    // Weights that are not known are packed again for each band.
    const double least_pixels = known_.tensor == nullptr ? 256 : 96;
    constexpr std::int64_t most_pixels = 1024;
    double pixels = std::clamp<double>(budget / pixel_bytes, least_pixels, most_pixels);
    // Threads that shared one band would each compute all of its depthwise convolution.
    if (has_depthwise) pixels = std::min(pixels, std::max(64.0, estimate(y.result.extent * x.result.extent) / 2));
    return {y.result.extent, x.result.extent, std::llround(pixels), tile_.rows,
            y.result.extent.is(1) ? std::llround(pixels) : most_pixels};
  }

  /// While the tiles pass over one panel, they fetch the next.
  Stream stream_for(const Task& task, const Expr& tiles) const {
    const double usual = std::ceil(estimate(bands_.band_rows * bands_.band_width) / tile_.rows);
    if (!streams_weights() || usual <= 1) return {};
    const Expr ahead = kernel_.let(next_in_turn(task.panel, panels_->count()) - task.panel);
    const Buffer next = task.weights.from(ahead * problem_.steps() * tile_.columns);
    const Expr count = may_have_few_rows() ? max(tiles, 3) : Expr(std::llround(usual));
    return spread_stream(kernel_, next, tile_, count);
  }

  /// Padding adds nothing if it is zero. Leaving it out pays along the borders of a small image with a long sum.
  bool should_skip_padding() const {
    const Problem& p = problem_;
    const bool pads_with_zero = !p.zero_point.defined() || p.zero_point.is(0);
    const bool is_worthwhile =
        p.y.is_padded() && estimate(p.y.result.extent) <= 128 && (p.factors.dot || estimate(p.steps()) >= 256);
    return pads_with_zero && is_worthwhile && source_.has_adjacent_channels() &&
           has_finite_weights(p, kernel_.constants());
  }

  /// An epilogue for each register costs compile time, which a short reduction repays.
  bool should_finish_in_registers() const {
    // Rows that are just the batch, as in a recurrent cell, are mostly fewer than a tile.
    if (may_have_few_rows() && problem_.x.result.extent.is_symbol()) return false;
    const Expr& columns = problem_.column.extent;
    const bool has_one_width = columns.as_integer() && (panels_->count().is(1) || (columns % tile_.columns).is(0));
    const double most_operations = problem_.factors.sum == DType::i32 && estimate(problem_.steps()) <= 32 ? 1200 : 600;
    return has_one_width && estimate(problem_.steps()) <= 128 &&
           cost_of(problem_.value) * tile_.rows * tile_.vectors < most_operations;
  }

  // Emitting

  Finder finder_for(const Band& band, const Expr& number) const {
    const PixelFinder in_rows(kernel_, band);
    if (!orders_) return in_rows;
    const Expr size = bands_.band_rows * bands_.band_width;
    return [this, in_rows, size, order = orders_->from(number * size)](const Expr& pixel) {
      return in_rows(kernel_.let(cast(DType::index, order[pixel]), size));
    };
  }

  void emit_tile(const Task& task, const Expr& first, const Stream& stream) {
    const bool is_always_full = (task.pixels % tile_.rows).is(0);
    // Rows past the band's end repeat its last pixel.
    const auto clamped = [&](int row) {
      return is_always_full || row == 0 ? first + row : kernel_.let(min(first + row, task.pixels - 1));
    };
    if (finishes_in_registers_) return finish_in_registers(task, multiply(task, tile_.rows, clamped, stream), clamped);

    const Expr rows = is_always_full ? tile_.rows : kernel_.let(min(task.pixels - first, tile_.rows));
    if (may_have_few_rows()) {
      multiply_exactly(task, first, rows, tile_.rows, stream);
    } else {
      spill(multiply(task, tile_.rows, clamped, stream));
    }
    finish_from_scratch(task, first, rows);
  }

  /// A tile for each height up to `most`.
  void multiply_exactly(const Task& task, const Expr& first, const Expr& rows, int most, const Stream& stream) {
    kernel_.branch(
        most == 1 ? boolean(true) : rows == most,
        [&] { spill(multiply(task, most, [&](int row) { return first + row; }, stream)); },
        [&] { multiply_exactly(task, first, rows, most - 1, stream); });
  }

  TileSums multiply(const Task& task, int rows, const std::function<Expr(int)>& pixel, const Stream& stream) {
    TileOperands operands;
    operands.left = source_.buffer();
    operands.panel = task.weights;
    operands.factors = problem_.factors;
    // One row is bound by memory already.
    if (rows > 1) operands.stream = stream;
    for (const auto& [axis, stride, is_channel] : source_.reduction()) operands.steps.push_back({axis.extent, stride});
    Index ys;
    Index xs;
    for (int i = 0; i < rows; ++i) {
      const auto [row, position] = task.find(pixel(i));
      operands.rows.push_back(source_.offset(task.problem, task.band, row, position));
      ys.push_back(task.band.y + row);
      xs.push_back(task.band.x + position);
    }
    if (skips_padding_) {
      skip_padding(operands, 0, problem_.y, ys, problem_.x.taps() * problem_.words());
      if (orders_) skip_padding(operands, 1, problem_.x, xs, problem_.words());
    }
    Tile tile = tile_;
    tile.rows = rows;
    return multiply_tile(kernel_, tile, operands);
  }

  /// Leaves out the taps of a level that meet only padding for all of `results`. Each tap has `steps` in the panel.
  void skip_padding(TileOperands& operands, int level, const Slide& slide, const Index& results, const Expr& steps) {
    Expr low = results.front();
    Expr high = low;
    for (const Expr& result : std::span(results).subspan(1)) {
      low = kernel_.let(min(low, result));
      high = kernel_.let(max(high, result));
    }
    const LiveTaps live(kernel_, slide, low, high);
    operands.steps[level].count = live.count;
    operands.left = operands.left.from(live.first * operands.steps[level].stride);
    operands.panel = operands.panel.from(live.first * steps * tile_.columns);
  }

  void finish(const Task& task, const std::pair<Expr, Expr>& pixel, const Expr& column, const Expr& total) {
    task.problem.finish(kernel_, task.band.y + pixel.first, task.band.x + pixel.second,
                        task.panel * tile_.columns + column,
                        panels_->corrected(total, task.position, task.panel, column));
  }

  void finish_in_registers(const Task& task, const TileSums& sums, const std::function<Expr(int)>& pixel) {
    const std::int64_t columns = panels_->columns_in(task.panel).payload();
    for (int row = 0; row < tile_.rows; ++row) {
      const auto place = task.find(pixel(row));
      for (const Sums& part : sums[row]) {
        const int lanes = static_cast<int>(std::min<std::int64_t>(part.lanes, columns - part.first));
        if (lanes <= 0) continue;
        std::vector<std::int32_t> leading(lanes);
        std::iota(leading.begin(), leading.end(), 0);
        finish(task, place, part.first + kernel_.lane(lanes),
               lanes == part.lanes ? part.value : kernel_.shuffle(part.value, part.value, leading));
      }
    }
  }

  void spill(const TileSums& sums) { store_sums(kernel_, sums, spill_, tile_.columns); }

  void finish_from_scratch(const Task& task, const Expr& first, const Expr& rows) {
    const int lanes = kernel_.machine().lanes;
    const auto finish_rows = [&](const Expr& columns) {
      kernel_.loop(rows, [&](const Expr& row) {
        const auto place = task.find(first + row);
        const auto finish_vector = [&](const Expr& column) {
          finish(task, place, column, spill_[row * tile_.columns + column]);
        };
        if (!columns.as_integer()) return kernel_.for_vectors(columns, lanes, finish_vector);
        for (std::int64_t column = 0; column < columns.payload(); column += lanes) {
          finish_vector(column +
                        kernel_.lane(static_cast<int>(std::min<std::int64_t>(lanes, columns.payload() - column))));
        }
      });
    };
    const Expr& columns = problem_.column.extent;
    const Expr here = panels_->columns_in(task.panel);
    if (!columns.as_integer() || here.as_integer()) return finish_rows(kernel_.let(here));
    kernel_.branch(
        task.panel < panels_->count() - 1, [&] { finish_rows(tile_.columns); },
        [&] { finish_rows(columns % tile_.columns); });
  }

  KernelBuilder& kernel_;
  Problem problem_;
  Source source_;
  KnownWeights known_;
  Tile tile_;
  Bands bands_;
  std::optional<Panels> panels_;
  Buffer spill_;
  std::optional<Buffer> orders_;  ///< See `borders_first`.
  bool skips_padding_ = false;
  bool finishes_in_registers_ = false;
};

}  // namespace

std::string emit_product(KernelBuilder& kernel, const Problem& problem, const Problem* depthwise) {
  return Product(kernel, problem, depthwise).emit();
}

}  // namespace isomorph
