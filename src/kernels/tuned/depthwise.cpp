// Depthwise convolution. Vectors run along the channels; a tile is a run of pixels in one row, so that each input
// vector is loaded once for all the taps of a kernel row that use it.

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "kernels/loop_nest.h"
#include "kernels/tuned/borders.h"
#include "kernels/tuned/subtotals.h"

namespace isomorph {
namespace {

/// A longer kernel row is taken one tap a trip.
constexpr std::int64_t most_held_taps = 7;

/// The pixels in a tile. Their sums share the registers with one input and a row of weights.
int choose_run(const Problem& problem, const Machine& machine, const Expr& width) {
  const int most =
      std::min<int>(10, machine.registers - 2 - static_cast<int>(std::min(problem.x.taps(), most_held_taps)));
  if (!width.as_integer()) return std::min(most, 8);
  // Fewer than six sums leave the multipliers waiting, and a tile has a fixed cost of about two more.
  const auto cost = [&](int run) { return std::ceil(estimate(width) / run) * (std::max(run, 6) + 2); };
  return std::ranges::min(std::views::iota(1, most + 1), {}, cost);
}

class DepthwiseTile {
 public:
  /// For those `vectors` of the columns.
  DepthwiseTile(KernelBuilder& kernel, const Problem& problem, int run, Span vectors)
      : kernel_(kernel), problem_(problem), run_(run), vectors_(std::move(vectors)) {}

  /// The pixels from `first` on in result row `row`, as far as they are below `limit`.
  void emit(const Expr& row, const Expr& first, const Expr& limit, bool is_interior) {
    const Slide& y = problem_.y;
    const Expr top = row * y.stride - y.pad;
    const LiveTaps live = skips_padding_ ? LiveTaps(kernel_, y, row, row) : LiveTaps(y);
    const Expr tap_limit = kernel_.let(live.limit);
    kernel_.for_vectors(
        problem_.column.extent, problem_.step.lanes(kernel_.machine()), vectors_.first, vectors_.limit,
        [&](const Expr& columns) {
          const Expr tap = counter("tap", y.taps());
          const Expr zero = constant(problem_.step.sum, 0);
          const auto sums = unrolled(run_, [&](int) { return kernel_.declare(zero, kernel_.lanes_of(columns)); });
          const Axis& channel = problem_.channel;
          Subtotals subtotals(kernel_, sums, problem_.length());
          subtotals.loop(tap, live.first, tap_limit, channel.extent * problem_.x.taps(), [&] {
            const auto add_row = [&] {
              add_kernel_row(sums, subtotals, top + tap * y.dilation, tap, first, columns, is_interior);
            };
            channel.extent.is(1) ? add_row()
                                 : subtotals.loop(channel.at, 0, channel.extent, problem_.x.taps(), add_row);
          });
          subtotals.finish();
          for (int i = 0; i < run_; ++i) {
            kernel_.branch(i == 0 || is_interior ? boolean(true) : first + i < limit,
                           [&] { problem_.finish(kernel_, row, first + i, columns, kernel_.read(sums[i])); });
          }
        });
  }

 private:
  // Integers fill only the low half of each word, which is enough for the upper halves' product to be zero.
  Expr weight() const {
    return problem_.step.is_narrow() ? cast(DType::i32, cast(DType::u16, problem_.weight)) : problem_.weight;
  }
  Expr centred(const Expr& input) const {
    return problem_.step.is_narrow() ? cast(DType::i32, input) - problem_.zero_point : input;
  }

  void add_kernel_row(const std::vector<Register>& sums, Subtotals& subtotals, const Expr& source_row,
                      const Expr& y_tap, const Expr& first, const Expr& columns, bool is_interior) {
    const Slide& x = problem_.x;
    const std::int64_t held = x.taps() <= most_held_taps ? x.taps() : 1;
    const Expr trip = counter("tap", x.taps() / held);
    subtotals.loop(trip, 0, trip.extent(), held, [&] {
      const Expr first_tap = held == x.taps() ? 0 : trip;
      const auto weights = unrolled(held, [&](int tap) {
        return kernel_.let(substitute(
            weight(), {{problem_.y.tap.at, y_tap}, {x.tap.at, first_tap + tap}, {problem_.column.at, columns}}));
      });
      std::map<std::int64_t, std::vector<std::pair<int, std::int64_t>>> uses;  // By distance: pixel and tap.
      for (int i = 0; i < run_; ++i) {
        for (std::int64_t tap = 0; tap < held; ++tap) uses[(i * x.stride) + (tap * x.dilation)].emplace_back(i, tap);
      }
      for (const auto& [distance, users] : uses) {
        const Expr position = first * x.stride + first_tap * x.dilation + distance - x.pad;
        const auto add = [&](const Expr& input) {
          for (const auto& [i, tap] : users)
            kernel_.write(sums[i], problem_.step(kernel_, {input}, {weights[tap]}, kernel_.read(sums[i])));
        };
        const auto add_pixel = [&] { add(kernel_.let(centred(problem_.input_at(source_row, position, columns)))); };
        const Expr is_inside = is_interior ? boolean(true) : x.covers(position);
        if (skips_padding_) {
          kernel_.branch(is_inside, add_pixel);
        } else {
          kernel_.branch(is_inside && problem_.y.covers(source_row), add_pixel,
                         [&] { add(constant(problem_.step.sum, 0)); });
        }
      }
    });
  }

  KernelBuilder& kernel_;
  const Problem& problem_;
  int run_;
  Span vectors_;
  bool skips_padding_ = has_finite_weights(problem_, kernel_.constants());
};

Expr vectors_in(const Problem& problem, const Machine& machine) {
  return ceil_div(problem.column.extent, problem.step.lanes(machine));
}

void emit_tiles(KernelBuilder& kernel, const Problem& problem, const Band& band, const Span& pixels,
                const Span& vectors) {
  const Slide& x = problem.x;
  const int run = choose_run(problem, kernel.machine(), band.width);
  DepthwiseTile tile(kernel, problem, run, vectors);
  for_rows(kernel, band, pixels, [&](const Expr& row, const Span& in_row) {
    for_span(kernel, ceil_div(band.width, run), {in_row.first / run, ceil_div(in_row.limit, run)},
             [&](const Expr& number) {
               const Expr first = band.x + number * run;
               const Expr limit = band.x + band.width;
               const Expr left = first * x.stride - x.pad;
               const auto emit_tile = [&](bool is_interior) { tile.emit(band.y + row, first, limit, is_interior); };
               // Few tiles of a narrow image are clear of both edges, so those would not repay their own code.
               if (estimate(x.result.extent) < 4 * run) return emit_tile(false);
               kernel.branch(
                   left >= 0 && left + x.reach(run) <= x.source.extent && first + run <= limit,
                   [&] { emit_tile(true); }, [&] { emit_tile(false); });
             });
  });
}

/// A band is a row, and a slice one vector of its columns, unless those are too few to be worth a loop.
void emit_depthwise(KernelBuilder& kernel, const Problem& problem) {
  const Problem packed = with_adjacent_columns(problem, kernel.constants());
  const Bands bands(packed.y.result.extent, packed.x.result.extent, 1, 8, packed.y.result.extent.is(1) ? 64 : 1024);
  const Expr vectors = vectors_in(packed, kernel.machine());
  const bool is_sliced = estimate(vectors) >= 4;
  const TaskGrid grid{
      packed.outer_extents(), {bands.down, bands.across}, [&](const Index&) { return is_sliced ? vectors : 1; }};
  share_bands(kernel, grid, [&](const BandShare& share) {
    const Band band = bands.at(kernel, share.position);
    emit_tiles(kernel, packed.at(share.position), band, {0, band.rows * band.width},
               is_sliced ? share.slices : Span{0, vectors});
  });
}

}  // namespace

void emit_depthwise_band(KernelBuilder& kernel, const Problem& problem, const Band& band, const Span& pixels) {
  emit_tiles(kernel, problem, band, pixels, {0, vectors_in(problem, kernel.machine())});
}

std::optional<Proposal> plan_depthwise(const Problem& problem, const Machine& machine, const Constants&) {
  if (!problem.is_depthwise) return std::nullopt;
  const Expr vectors =
      problem.y.result.extent * problem.x.result.extent * ceil_div(problem.column.extent, machine.lanes);
  // Each tap has about one load beside its step.
  const double work =
      (problem.step.cost + 1 + (problem.cost_of_input(machine) / 2)) * estimate(vectors * problem.length());
  const KernelPlan plan{"depthwise", [problem](KernelBuilder& kernel) { emit_depthwise(kernel, problem); }};
  return Proposal{{"depthwise", problem.cycles(work)}, [plan] { return plan; }};
}

}  // namespace isomorph
