// Direct convolution and matrix products. A thread multiplies one band of pixels by one panel of weights, a tile at a
// time.

#include <algorithm>
#include <cmath>

#include "kernels/loop_nest.h"
#include "kernels/tuned/borders.h"
#include "kernels/tuned/panels.h"
#include "kernels/tuned/product_plan.h"

namespace isomorph {
namespace {

class Product {
 public:
  Product(KernelBuilder& kernel, const ProductPlan& plan) : kernel_(kernel), plan_(plan) {}

  void emit() {
    panels_.lay_out();
    spill_ = kernel_.scratch(tile_.rows * tile_.columns, problem_.step.sum);
    const bool reorders = plan_.skips_padding && !plan_.cuts_at_borders;
    const auto orders = reorders ? borders_first(problem_, bands_, tile_.rows) : std::nullopt;
    if (orders) orders_ = kernel_.constants().add(*orders);

    TaskGrid grid = bands_.grid(problem_.outer_extents(), tile_.rows);
    grid.panels = panels_.count();
    grid.preparing = source_.cycles_per_pixel() * estimate(bands_.band_rows * bands_.band_width);
    const double word_bytes = size_of(problem_.step.sum) * (panels_.are_known() ? 1 : 3);  // Others are packed first.
    grid.fetching = cycles_to_fetch(word_bytes * estimate(problem_.length() * problem_.column.extent));
    share_bands(kernel_, grid, [&](const BandShare& share) { emit_share(share); });
  }

 private:
  struct Task {
    Index position;
    Problem problem;
    Band band;
    PixelFinder find;
    Expr pixels;
    Expr panel;
    Buffer weights;
  };

  void emit_share(const BandShare& share) {
    const Index& position = share.position;
    const Band band = bands_.at(kernel_, position);
    const Expr pixels = band.rows * band.width;
    const Span needed =
        orders_ ? Span{0, pixels} : Span{share.slices.first * tile_.rows, min(share.slices.limit * tile_.rows, pixels)};
    Lookahead ahead(kernel_);
    source_.prepare(position, band, needed, bands_.after(kernel_, band), ahead);
    share.for_panels([&](const Expr& panel, const Span& slices) {
      const auto emit_tiles = [&](const Band& part) {
        const Task task{position,
                        problem_.at(position),
                        part,
                        finder_for(part, position.end()[-2] * bands_.across + position.back()),
                        kernel_.let(part.rows * part.width),
                        panel,
                        panels_.prepare(position, panel)};
        const Expr tiles = kernel_.let(ceil_div(task.pixels, tile_.rows));
        ahead.plan(tiles * panels_.count());
        const Stream next_panel = plan_.cuts_at_borders ? Stream() : stream_for(task, tiles);
        // A part of the band has tiles of its own, of which the slices stand for as large a share.
        const auto tile_at = [&](const Expr& slice) {
          return plan_.cuts_at_borders ? kernel_.let(slice * tiles / ceil_div(pixels, tile_.rows)) : slice;
        };
        for_span(kernel_, tiles, Span{tile_at(slices.first), tile_at(slices.limit)}, [&](const Expr& tile) {
          ahead.fetch(panel * tiles + tile);
          emit_tile(task, tile * tile_.rows, next_panel.after(tile * problem_.length()));
        });
      };
      plan_.cuts_at_borders ? for_like_taps(kernel_, problem_, band, emit_tiles) : emit_tiles(band);
    });
  }

  /// While the tiles pass over one panel, they fetch the next.
  Stream stream_for(const Task& task, const Expr& tiles) const {
    const double usual = std::ceil(estimate(bands_.band_rows * bands_.band_width) / tile_.rows);
    const double weights = estimate(problem_.length() * problem_.column.extent);
    if (!panels_.are_known() || !streams_from_memory(weights, kernel_.machine()) || usual <= 1) return {};
    const Expr ahead = kernel_.let(next_in_turn(task.panel, panels_.count()) - task.panel);
    const Buffer next = task.weights.from(ahead * problem_.length() * tile_.columns);
    const Expr count = problem_.may_have_few_rows() ? max(tiles, 3) : Expr(std::llround(usual));
    return spread_stream(kernel_, next, tile_, count);
  }

  PixelFinder finder_for(const Band& band, const Expr& number) const {
    PixelFinder in_rows = pixel_finder(kernel_, band);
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
    if (plan_.finishes_in_registers)
      return finish_in_registers(task, multiply(task, tile_.rows, clamped, stream), clamped);

    const Expr rows = is_always_full ? tile_.rows : kernel_.let(min(task.pixels - first, tile_.rows));
    if (problem_.may_have_few_rows()) {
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
    TileOperands operands{.left = source_.buffer(), .panel = task.weights, .step = problem_.step};
    // One row is bound by memory already.
    if (rows > 1) operands.stream = stream;
    for (const auto& [axis, stride, is_channel] : source_.reduction()) operands.loops.push_back({axis.extent, stride});
    Index ys;
    Index xs;
    for (int i = 0; i < rows; ++i) {
      const auto [row, position] = task.find(pixel(i));
      operands.rows.push_back(source_.offset(task.problem, task.band, row, position));
      ys.push_back(task.band.y + row);
      xs.push_back(task.band.x + position);
    }
    if (plan_.skips_padding) {
      skip_padding(operands, 0, problem_.y, ys, problem_.x.taps() * problem_.words());
      if (orders_ || plan_.cuts_at_borders) skip_padding(operands, 1, problem_.x, xs, problem_.words());
    }
    return multiply_tile(kernel_, tile_, operands);
  }

  /// Leaves out the taps of a level that meet only padding for all of `results`. Each tap has `words` in the panel.
  void skip_padding(TileOperands& operands, int level, const Slide& slide, const Index& results, const Expr& words) {
    Expr low = results.front();
    Expr high = low;
    for (const Expr& result : std::span(results).subspan(1)) {
      low = kernel_.let(min(low, result));
      high = kernel_.let(max(high, result));
    }
    const LiveTaps live(kernel_, slide, low, high);
    operands.loops[level].count = kernel_.let(clamp(live.limit - live.first, 0, slide.taps()));
    operands.left = operands.left.from(live.first * operands.loops[level].stride);
    operands.panel = operands.panel.from(live.first * words * tile_.columns);
  }

  void finish(const Task& task, const std::pair<Expr, Expr>& pixel, const Expr& column, const Expr& total) {
    task.problem.finish(kernel_, task.band.y + pixel.first, task.band.x + pixel.second,
                        task.panel * tile_.columns + column,
                        panels_.corrected(total, task.position, task.panel, column));
  }

  void finish_in_registers(const Task& task, const TileSums& sums, const std::function<Expr(int)>& pixel) {
    const std::int64_t columns = panels_.columns_in(task.panel).payload();
    for (int row = 0; row < tile_.rows; ++row) {
      const auto place = task.find(pixel(row));
      for (const Sums& part : sums[row]) {
        const int lanes = static_cast<int>(std::min<std::int64_t>(part.lanes, columns - part.first));
        if (lanes <= 0) continue;
        const auto leading = unrolled(lanes, [](int lane) { return lane; });
        finish(task, place, part.first + kernel_.lane(lanes),
               lanes == part.lanes ? part.value : kernel_.shuffle(part.value, part.value, leading));
      }
    }
  }

  void spill(const TileSums& sums) { store_sums(kernel_, sums, spill_, tile_.columns); }

  void finish_from_scratch(const Task& task, const Expr& first, const Expr& rows) {
    const int lanes = problem_.step.lanes(kernel_.machine());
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
    const Expr here = panels_.columns_in(task.panel);
    if (!columns.as_integer() || here.as_integer()) return finish_rows(kernel_.let(here));
    kernel_.branch(
        task.panel < panels_.count() - 1, [&] { finish_rows(tile_.columns); },
        [&] { finish_rows(columns % tile_.columns); });
  }

  KernelBuilder& kernel_;
  const ProductPlan& plan_;
  const Problem& problem_ = plan_.problem;
  const Tile& tile_ = plan_.tile;
  const Bands& bands_ = plan_.bands;
  Source source_{kernel_, problem_, plan_.staging, bands_};
  Panels panels_{kernel_, problem_, tile_, source_.reduction()};
  Buffer spill_;
  std::optional<Buffer> orders_;  ///< See `borders_first`.
};

}  // namespace

void emit_product(KernelBuilder& kernel, ProductPlan plan) {
  auto& producer = plan.problem.producer;
  if (producer) producer = std::make_shared<Problem>(with_adjacent_columns(*producer, kernel.constants()));
  Product(kernel, plan).emit();
}

}  // namespace isomorph
