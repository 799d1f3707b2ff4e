// Direct convolution and matrix products. A task multiplies one band of pixels by one panel of weights, a tile at a
// time. The band is read in place if it can be; otherwise it is staged in scratch first, which is where padding, fused
// producers and depthwise convolutions come in.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/loop_nest.h"
#include "kernels/tuned/knob.h"
#include "kernels/tuned/lookahead.h"
#include "kernels/tuned/problem.h"
#include "kernels/tuned/tile.h"

namespace isomorph {
namespace {

/// Where each pixel is read just once, the batch and both directions may be one long row.
void flatten_pixels(Problem& problem) {
  for (const Slide* slide : {&problem.y, &problem.x}) {
    if (slide->taps() != 1 || slide->is_padded()) return;
  }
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
}

class Product {
 public:
  Product(KernelBuilder& kernel, Problem problem, const Problem* depthwise)
      : kernel_(kernel), problem_(std::move(problem)) {
    if (depthwise != nullptr) {
      depthwise_ = with_adjacent_columns(*depthwise, kernel.constants());
    } else {
      flatten_pixels(problem_);
    }
    steps_ = problem_.y.tap.extent * problem_.x.tap.extent * problem_.channel.extent;
    plan_source();
    const KnownWeights known(problem_, kernel.constants());
    packs_at_run_time_ = known.tensor == nullptr;
    plan_tiles();
    weights_ = packs_at_run_time_ ? kernel.scratch(steps_ * tile_.columns) : kernel.constants().add(pack(known));
  }

  std::string emit() {
    if (is_staged_) staged_ = kernel_.scratch(staged_rows() * staged_width() * problem_.channel.extent);
    spill_ = kernel_.scratch(tile_.rows * tile_.columns);
    Shape grid = problem_.outer_extents();
    grid.insert(grid.end(), {bands_->down, bands_->across, panels_});
    kernel_.tasks(product(grid), [&](const Expr& task, const Expr& is_first) {
      const Index position = split_position(kernel_, task, grid);
      const std::size_t rank = problem_.outer.size();
      const Problem part = problem_.at(position);
      const Band band = bands_->at(kernel_, position[rank], position[rank + 1]);
      const Expr& panel = position.back();
      if (is_staged_) {
        kernel_.branch(is_first || panel == 0,
                       [&] { depthwise_ ? stage_depthwise(position, band) : stage(part, band); });
      }
      if (packs_at_run_time_) pack_at_run_time(part, panel);
      Lookahead ahead(kernel_);
      const Problem source = depthwise_ ? depthwise_->at(position) : part;
      if (is_staged_ || knob("K_DIRECT", 0))
        ahead.add_input(source, depthwise_ ? source.column : source.channel, bands_->after(kernel_, band));
      ahead.plan(ceil_div(band.rows * band.width, tile_.rows) * panels_);
      multiply_band(part, band, panel, KnownWeights::set_at(problem_, position), ahead);
    });
    const std::string_view source = is_staged_ ? "staged " : "direct ";
    return std::string(depthwise_ ? "depthwise + pointwise " : source) + tile_.name();
  }

 private:
  // Planning

  void plan_source() {
    const Problem& p = problem_;
    is_staged_ = true;
    if (depthwise_) return;
    if (p.input.op() == Op::load && !p.y.is_padded() && !p.x.is_padded()) {
      const auto stride_of = [&](const Expr& at, bool matters) {
        const Expr stride = matters ? coefficient_of(p.input.operand(0), at).value_or(Expr()) : 0;
        return stride.defined() && stride.is_static() ? stride : Expr();
      };
      y_stride_ = stride_of(p.y.source.at, p.y.taps() > 1);
      x_stride_ = stride_of(p.x.source.at, p.x.taps() > 1);
      channel_stride_ = stride_of(p.channel.at, true);
      // Channels far apart would take a cache line each.
      const bool is_compact = channel_stride_.defined() && (channel_stride_.is(1) || estimate(steps_) <= 64);
      is_staged_ = !(y_stride_.defined() && x_stride_.defined() && is_compact);
    }
    is_planar_ = is_staged_ && stride_along(p.input, p.x.source.at) == 1 && stride_along(p.input, p.channel.at) != 1;
  }

  void plan_tiles() {
    const Problem& p = problem_;
    const bool has_adjacent_channels = is_staged_ ? !is_planar_ : channel_stride_.is(1);
    const auto divisor = static_cast<int>(std::gcd(p.channel.extent.as_integer().value_or(1), 4));
    tile_ = choose_tile(kernel_.machine(), {.rows = p.y.result.extent * p.x.result.extent,
                                            .columns = p.column.extent,
                                            .steps = std::max(1.0, estimate(steps_)),
                                            .most_depth = has_adjacent_channels && !packs_at_run_time_ ? divisor : 1,
                                            .most_rows = static_cast<int>(knob("K_ROWS", 10))});
    panels_ = ceil_div(p.column.extent, tile_.columns);

    // A band stays in cache while every panel passes over it. The more weights there are, the longer it must be to
    // pay for fetching them.
    const auto l2 = static_cast<double>(kernel_.machine().l2_bytes);
    const double weight_bytes = 4 * estimate(steps_) * estimate(p.column.extent);
    streams_weights_ = !packs_at_run_time_ && weight_bytes > l2 * knob("K_STREAM", 0.125);
    const double pixel_bytes =
        4 * std::max(1.0, estimate(p.channel.extent)) * static_cast<double>(p.y.stride * p.x.stride);
    const bool has_halo = p.y.taps() > 1 || p.x.taps() > 1;
    const double budget = weight_bytes > l2 / 2 ? l2 * knob("K_BIG", 0.4)
                                                : l2 * (has_halo ? knob("K_HALO", 0.125) : knob("K_SMALL", 0.03));
    const double least = packs_at_run_time_ ? 256 : knob("K_LEAST", 96);
    auto pixels = static_cast<std::int64_t>(std::clamp(budget / pixel_bytes, least, 1024.0));
    if (depthwise_)
      pixels = std::min(pixels,
                        std::max<std::int64_t>(64, std::llround(estimate(p.y.result.extent * p.x.result.extent) / 2)));
    bands_.emplace(p.y.result.extent, p.x.result.extent, pixels, tile_.rows, p.y.result.extent.is(1) ? pixels : 1024);

    if (!is_staged_) return;
    channel_stride_ = is_planar_ ? staged_rows() * staged_width() : 1;
    x_stride_ = is_planar_ ? 1 : p.channel.extent;
    y_stride_ = x_stride_ * staged_width();
  }

  Expr staged_rows() const { return problem_.y.reach(bands_->band_rows); }
  Expr staged_width() const { return problem_.x.reach(bands_->band_width); }

  /// The reduction's axes in the order in which they run, each with its stride in the source.
  std::vector<std::pair<Axis, Expr>> reduction() const {
    std::vector<std::pair<Axis, Expr>> axes{{problem_.y.tap, y_stride_ * problem_.y.dilation},
                                            {problem_.x.tap, x_stride_ * problem_.x.dilation}};
    axes.insert(is_planar_ ? axes.begin() : axes.end(), {problem_.channel, channel_stride_});
    return axes;
  }

  // Weights

  Tensor pack(const KnownWeights& known) const {
    std::vector<std::int64_t> rows{0};
    for (const auto& [axis, unused] : reduction()) {
      const bool is_y = axis.at.same_as(problem_.y.tap.at);
      const std::int64_t stride = axis.at.same_as(problem_.channel.at) ? known.channel : (is_y ? known.y : known.x);
      std::vector<std::int64_t> finer;
      for (const std::int64_t row : rows) {
        for (std::int64_t i = 0; i < axis.extent.payload(); ++i) finer.push_back(row + (i * stride));
      }
      rows = std::move(finer);
    }
    const std::int64_t columns = problem_.column.extent.payload();
    Tensor packed =
        Tensor::allocate(DType::f32, {std::ssize(known.starts), panels_.payload(), steps_.payload(), tile_.columns});
    float* to = packed.mutable_elements<float>().data();
    for (const std::int64_t start : known.starts) {
      const float* from = known.tensor->elements<float>().data() + start;
      for (std::int64_t first = 0; first < columns; first += tile_.columns) {
        to = pack_panel(to, tile_, steps_.payload(), first, columns, [&](std::int64_t step, std::int64_t column) {
          return from[rows[step] + (column * known.column)];
        });
      }
    }
    known.tensor->release_pages();
    return packed;
  }

  Expr columns_in(const Expr& panel) const {
    const Expr& columns = problem_.column.extent;
    return (columns % tile_.columns).is(0) ? tile_.columns : min(columns - panel * tile_.columns, tile_.columns);
  }

  void pack_at_run_time(const Problem& part, const Expr& panel) {
    Assignment copy{.target = weights_, .offset = 0};
    for (const auto& [axis, unused] : reduction()) {
      copy.counters.push_back(axis.at);
      copy.offset = copy.offset * axis.extent + axis.at;
    }
    const Axis column(kernel_.let(columns_in(panel)));
    copy.counters.push_back(column.at);
    copy.offset = copy.offset * tile_.columns + column.at;
    copy.value = substitute(part.weight, {{part.column.at, panel * tile_.columns + column.at}});
    emit_loops(kernel_, std::move(copy));
  }

  // Staging

  void stage(const Problem& part, const Band& band) {
    const Expr top = band.y * part.y.stride - part.y.pad;
    const Expr left = band.x * part.x.stride - part.x.pad;
    const Expr width = kernel_.let(part.x.reach(band.width));
    const bool is_padded = part.x.is_padded();
    const Expr before = is_padded ? kernel_.let(clamp(-left, 0, width)) : 0;
    const Expr after = is_padded ? kernel_.let(clamp(part.x.source.extent - left, before, width)) : width;
    kernel_.loop(part.y.reach(band.rows), [&](const Expr& row) {
      const auto fill = [&](const Expr& first, const Expr& limit, bool with_input) {
        const Axis x(limit - first);
        const Expr& channel = part.channel.at;
        emit_loops(kernel_,
                   {is_planar_ ? Index{channel, x.at} : Index{x.at, channel}, staged_,
                    row * y_stride_ + (first + x.at) * x_stride_ + channel * channel_stride_,
                    with_input ? part.input_at(top + row, left + first + x.at, channel) : constant(DType::f32, 0)});
      };
      if (!is_padded && !part.y.is_padded()) return fill(0, width, true);
      // A row outside the image is all margin.
      const Expr is_inside = part.y.is_padded() ? part.y.covers(top + row) : boolean(true);
      const Expr end = kernel_.let(select(is_inside, after, before));
      if (!before.is(0)) fill(0, before, false);
      kernel_.branch(is_inside, [&] { fill(before, after, true); });
      fill(end, width, false);
    });
  }

  void stage_depthwise(const Index& position, const Band& band) {
    Problem part = depthwise_->at(position);
    part.target = staged_;
    part.offset = (part.y.result.at - band.y) * y_stride_ + (part.x.result.at - band.x) * x_stride_ + part.column.at;
    emit_depthwise_band(kernel_, part, band);
  }

  // Multiplying

  Expr source_offset(const Problem& part, const Band& band, const Expr& row, const Expr& position) const {
    if (is_staged_) return row * part.y.stride * y_stride_ + position * part.x.stride * x_stride_;
    const Substitution corner{{part.y.source.at, (band.y + row) * part.y.stride},
                              {part.x.source.at, (band.x + position) * part.x.stride},
                              {part.channel.at, 0}};
    return substitute(part.input.operand(0), corner);
  }

  void multiply_band(const Problem& part, const Band& band, const Expr& panel, const Expr& weight_set,
                     const Lookahead& ahead) {
    const PixelFinder find(kernel_, band);
    const Expr pixels = kernel_.let(band.rows * band.width);
    const Expr panel_size = steps_ * tile_.columns;
    TileOperands operands{
        .left = is_staged_ ? staged_ : Buffer{part.input.payload()},
        .panel = packs_at_run_time_ ? weights_ : weights_.from((weight_set * panels_ + panel) * panel_size)};
    for (const auto& [axis, stride] : reduction()) operands.steps.push_back({axis.extent, stride});
    const double tiles = std::ceil(estimate(bands_->band_rows * bands_->band_width) / tile_.rows);
    if (streams_weights_ && tiles > 1) operands.prefetch_bytes = std::llround(std::ceil(tile_.columns / tiles)) * 4;

    kernel_.loop(ceil_div(pixels, tile_.rows), [&](const Expr& tile) {
      ahead.fetch(panel * ceil_div(pixels, tile_.rows) + tile);
      // Rows past the band's end repeat its last pixel.
      const auto pixel = [&](const Expr& row) {
        const Expr number = tile * tile_.rows + row;
        return (pixels % tile_.rows).is(0) || row.is(0) ? number : kernel_.let(min(number, pixels - 1));
      };
      for (int i = 0; i < tile_.rows; ++i) {
        const auto [row, position] = find(pixel(i));
        operands.rows.push_back(source_offset(part, band, row, position));
      }
      operands.upcoming = operands.panel.from(panel_size + tile * steps_ * (operands.prefetch_bytes / 4));
      const auto sums = multiply_tile(kernel_, tile_, operands);
      const auto finish = [&](const Expr& number, const Expr& column, const Expr& total) {
        const auto [row, position] = find(number);
        part.finish(kernel_, band.y + row, band.x + position, panel * tile_.columns + column, total);
      };
      if (finishes_in_registers()) {
        finish_in_registers(sums, columns_in(panel).payload(),
                            [&](int row, const Expr& column, const Expr& total) { finish(pixel(row), column, total); });
      } else {
        const Expr rows = (pixels % tile_.rows).is(0) ? tile_.rows : min(pixels - tile * tile_.rows, tile_.rows);
        finish_from_scratch(sums, rows, panel, [&](const Expr& row, const Expr& column, const Expr& total) {
          finish(tile * tile_.rows + row, column, total);
        });
      }
    });
  }

  /// An epilogue for each register costs compile time, which a short reduction repays.
  bool finishes_in_registers() const {
    const bool has_one_width = panels_.is(1) || (problem_.column.extent % tile_.columns).is(0);
    return has_one_width && problem_.column.extent.as_integer() && estimate(steps_) <= knob("K_UNROLL", 128) &&
           cost_of(problem_.value) * tile_.rows * tile_.vectors < knob("K_UNROLL_SIZE", 600);
  }

  void finish_in_registers(const std::vector<std::vector<Sums>>& sums, std::int64_t columns,
                           const std::function<void(int, const Expr&, const Expr&)>& finish) {
    for (int row = 0; row < tile_.rows; ++row) {
      for (const Sums& part : sums[row]) {
        const int lanes = static_cast<int>(std::min<std::int64_t>(part.lanes, columns - part.first));
        if (lanes <= 0) continue;
        std::vector<std::int32_t> leading(lanes);
        std::iota(leading.begin(), leading.end(), 0);
        finish(row, part.first + kernel_.lane(lanes),
               lanes == part.lanes ? part.value : kernel_.shuffle(part.value, part.value, leading));
      }
    }
  }

  void finish_from_scratch(const std::vector<std::vector<Sums>>& sums, const Expr& rows, const Expr& panel,
                           const std::function<void(const Expr&, const Expr&, const Expr&)>& finish) {
    for (int row = 0; row < tile_.rows; ++row) {
      for (const Sums& part : sums[row])
        kernel_.store(spill_, row * tile_.columns + part.first + kernel_.lane(part.lanes), part.value);
    }
    const int lanes = kernel_.machine().lanes;
    const auto finish_rows = [&](const Expr& columns) {
      kernel_.loop(rows, [&](const Expr& row) {
        const auto finish_vector = [&](const Expr& column) {
          finish(row, column, spill_[row * tile_.columns + column]);
        };
        if (!columns.as_integer()) return kernel_.for_vectors(columns, lanes, finish_vector);
        for (std::int64_t first = 0; first < columns.payload(); first += lanes) {
          finish_vector(first +
                        kernel_.lane(static_cast<int>(std::min<std::int64_t>(lanes, columns.payload() - first))));
        }
      });
    };
    const Expr& columns = problem_.column.extent;
    if (!columns.as_integer() || columns_in(panel).as_integer()) return finish_rows(kernel_.let(columns_in(panel)));
    kernel_.branch(
        panel < panels_ - 1, [&] { finish_rows(tile_.columns); }, [&] { finish_rows(columns % tile_.columns); });
  }

  KernelBuilder& kernel_;
  Problem problem_;
  std::optional<Problem> depthwise_;
  Expr steps_;

  bool is_staged_ = false;
  bool is_planar_ = false;  ///< Staged as [channel][row][position], which suits an image that arrives that way.
  Expr y_stride_;
  Expr x_stride_;
  Expr channel_stride_;

  bool packs_at_run_time_ = false;
  bool streams_weights_ = false;
  Tile tile_;
  Expr panels_;
  std::optional<Bands> bands_;

  Buffer weights_;
  Buffer staged_;
  Buffer spill_;
};

}  // namespace

std::string emit_product(KernelBuilder& kernel, Problem problem, const Problem* depthwise) {
  return Product(kernel, std::move(problem), depthwise).emit();
}

}  // namespace isomorph
