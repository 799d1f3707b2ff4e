#pragma once

#include <memory>
#include <optional>

#include "expr/analysis.h"
#include "kernels/tuned/bands.h"
#include "kernels/tuned/plan.h"
#include "kernels/tuned/tile.h"
#include "ops/primitives/reduce.h"

namespace isomorph {

/// A counter with its extent; where the extent is 1, the counter is just 0.
struct Axis {
  Axis() = default;
  explicit Axis(const Expr& extent) : at(step_through("i", extent)), extent(extent) {}

  Expr at = 0;
  Expr extent = 1;
};

/// Along one direction of an image, `result` and `tap` read position result * stride + tap * dilation - pad of
/// `source`, or zero outside it.
struct Slide {
  Axis result;
  Axis source;
  Axis tap;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  Expr pad = 0;

  std::int64_t taps() const { return tap.extent.payload(); }
  /// The source positions that `count` neighbouring results span.
  Expr reach(const Expr& count) const { return (count - 1) * stride + (taps() - 1) * dilation + 1; }
  bool is_padded() const { return !pad.is(0) || !provably(reach(result.extent) <= source.extent); }
  Expr covers(const Expr& position) const { return position >= 0 && position < source.extent; }
};

/// The operands of a BlockMatMul. Its rows are a problem's outer axes, and the channels are those of one `block`.
struct BlockQuantised {
  int bits;
  Tensor codes;
  Tensor scales;
  Tensor zeros;
  Axis block;
  Expr input_scale;  ///< Of the outer counters and `block`, which the input also mentions.
  Expr set;          ///< The codes may hold several sets of the problem's columns. Symbols decide which one is read.
};

/// What all generators compute: for each `outer` index, pixel and column, `sum` is the total of input * weight over
/// taps and channels, and `value` goes to `target`. A matrix product is an image with one row and one tap.
struct Problem {
  std::vector<Axis> outer;
  Slide y;
  Slide x;
  Axis channel;
  Axis column;

  Expr input;       ///< Of the outer counters, source positions and channel; if depthwise, of the column too.
  Expr weight;      ///< Of the outer counters, taps, channel and column.
  Expr zero_point;  ///< If defined, an i32 that is taken from each input.
  MultiplyStep step;
  /// Whether all groups lie side by side in the columns, each of which has its own few channels.
  bool is_depthwise = false;
  /// If set, a depthwise problem whose results, computed in cache, stand for `input`.
  std::shared_ptr<const Problem> producer;
  std::optional<BlockQuantised> quantised;  ///< If set, stands for `weight`.
  bool is_exact = false;                    ///< See FusedContraction.
  Expr sum = variable("sum", DType::f32);
  Buffer target;
  Expr offset;  ///< Of the outer counters, result positions and column.
  Expr value;   ///< Of those and `sum`.

  Shape outer_extents() const;
  /// That one pixel's channels take.
  Expr words() const { return ceil_div(channel.extent, step.per_word()); }
  /// Of each sum, in words.
  Expr length() const { return y.tap.extent * x.tap.extent * words(); }
  /// For `multiply_adds` of vectors at each outer index.
  double cycles(double multiply_adds) const;
  const Axis& input_channel() const { return is_depthwise ? column : channel; }
  /// What a vector of the input's channels takes beyond one plain load, in multiply-adds.
  double cost_of_input(const Machine& machine) const;
  /// A count of rows that only the call decides may be a handful of tokens, or one.
  bool may_have_few_rows() const { return y.result.extent.is(1) && !x.result.extent.as_integer(); }
  /// How many words may share a vector (see Tile::depth).
  int most_tile_depth() const;
  /// Known weights as the sums take them. Dead filters leave denormals, which some CPUs multiply many times slower.
  Tensor flushed(const Tensor& weights) const;
  /// The problem at one outer index.
  Problem at(const Index& outer_position) const;
  Expr input_at(const Expr& row, const Expr& position, const Expr& channels) const;
  /// Applies the epilogue to `total` and stores it.
  void finish(KernelBuilder& kernel, const Expr& row, const Expr& position, const Expr& columns,
              const Expr& total) const;
};

/// Weights whose values are known: a constant tensor, read at strides.
struct KnownWeights {
  Tensor tensor;
  std::vector<std::int64_t> starts;  ///< For each combination of the outer axes that matter, or each matrix of a stack.
  std::int64_t y = 0;
  std::int64_t x = 0;
  std::int64_t channel = 0;
  std::int64_t column = 0;

  /// `tensor` is empty unless the problem's weights are of this kind.
  KnownWeights(const Problem& problem, const Constants& constants);
  /// What is packed: the problem's weights, flushed.
  static KnownWeights to_pack(const Problem& problem, const Constants& constants);
  /// Of f64, f32 or i8 weights: panels of just those, with the taps outside the channels.
  Tensor packed(const Problem& problem, const Tile& tile) const;
  /// Which of `starts` serves an outer index.
  static Expr set_at(const Problem& problem, const Index& outer_position);
};

/// A constant array.
Buffer table_of(KernelBuilder& kernel, const std::vector<float>& values);

/// Whether each weight times zero is zero, so that padding may be left out of the sums.
bool has_finite_weights(const Problem& problem, const Constants& constants);

/// Each of `offsets` followed by `count` - 1 more, `stride` apart.
std::vector<std::int64_t> stepped(const std::vector<std::int64_t>& offsets, std::int64_t count, std::int64_t stride);

/// Makes the problem read its weights, if they are known, from a copy in which columns are adjacent.
Problem with_adjacent_columns(Problem problem, Constants& constants);

/// At least those `pixels` of a band of a depthwise problem, as loops inside a task.
void emit_depthwise_band(KernelBuilder& kernel, const Problem& problem, const Band& band, const Span& pixels);

}  // namespace isomorph
