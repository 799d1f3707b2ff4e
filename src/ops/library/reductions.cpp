#include "ops/library/reductions.h"

#include "ops/control.h"
#include "ops/library/activations.h"
#include "ops/library/indexing.h"
#include "ops/library/maths.h"
#include "ops/library/parts.h"
#include "ops/primitives/accumulate.h"
#include "ops/primitives/search.h"

namespace isomorph {
namespace {

Value log_sum_exp(const Value& input, const Axes& axes) {
  const Value x = as_real(input);
  // Subtracting the maximum keeps exp from overflowing, unless it is itself infinite.
  const Value largest = reduce(Combiner::max, x, axes);
  const Value shift = select(less(abs(largest), HUGE_VAL), largest, scalar(x.dtype(), 0));
  const Value shifted = x - shift;
  return log_of_marked_normalizer(shifted, equal(x, shift), axes) + shift;
}

/// Keeps the axes.
Value reduced(const Value& x, Reduction reduction, const Axes& axes) {
  const auto sum = [&](const Value& terms) { return reduce(Combiner::sum, terms, axes); };
  const auto square = [](const Value& term) { return term * term; };
  switch (reduction) {
    case Reduction::sum: return sum(x);
    case Reduction::product: return reduce(Combiner::product, x, axes);
    case Reduction::min: return reduce(Combiner::min, x, axes);
    case Reduction::max: return reduce(Combiner::max, x, axes);
    case Reduction::mean: return mean(x, axes);
    case Reduction::l1: return sum(abs(x));
    case Reduction::l2: return sqrt(sum(square(as_real(x))));
    case Reduction::sum_square: return sum(square(widened(x)));
    case Reduction::log_sum: return log(sum(as_real(x)));
    case Reduction::log_sum_exp: break;
  }
  return log_sum_exp(x, axes);
}

Value log_add_exp(const Value& a, const Value& b) {
  // The difference of equal infinities would be NaN.
  const Value gap = select(equal(a, b), scalar(a.dtype(), 0), abs(a - b));
  return max(a, b) + apply(Op::log1p, {exp(-gap)});
}

Value total(const Value& x) { return reshape(reduce(Combiner::sum, x, axis_range(0, x.rank())), {}); }

/// As in NumPy, a scalar may be reduced as a list of one, which a squeeze may have made it from.
bool is_axis_of_scalar(const Value& x, std::int64_t axis) { return x.rank() == 0 && (axis == 0 || axis == -1); }

}  // namespace

Axes axis_set(Axes axes, std::int64_t rank) {
  for (std::int64_t& axis : axes) axis = normalize_axis(axis, rank);
  std::ranges::sort(axes);
  axes.erase(std::ranges::unique(axes).begin(), axes.end());
  return axes;
}

Value reduce_axes(const Value& x, Reduction reduction, const std::optional<Axes>& axes, bool keep_axes) {
  const bool is_whole = !axes || (axes->size() == 1 && is_axis_of_scalar(x, axes->front()));
  const Axes chosen = is_whole ? axis_range(0, x.rank()) : axis_set(*axes, x.rank());
  const Value result = cast(x.dtype(), reduced(x, reduction, chosen));
  return keep_axes ? result : squeeze(result, chosen);
}

Value arg_extreme(const Value& x, std::int64_t axis, bool largest, bool keep_axis, bool last) {
  if (is_axis_of_scalar(x, axis)) return scalar(DType::i64, 0);
  axis = normalize_axis(axis, x.rank());
  require_that(x.shape()[axis] > 0, "an empty axis has no largest or smallest element");
  const Value positions = position_of(largest ? Combiner::max : Combiner::min, x, axis, last);
  return keep_axis ? positions : squeeze(positions, {axis});
}

Value hardmax(const Value& x, std::int64_t axis) {
  axis = normalize_axis(axis, x.rank());
  const Value winner = position_of(Combiner::max, x, axis, false);
  return cast(x.dtype(), equal(along_axis(iota(DType::i64, x.shape()[axis]), axis, x.rank()), winner));
}

std::array<Value, 2> top_k(const Value& x, const Expr& count, std::int64_t axis, bool largest) {
  const Value positions = top_positions(x, normalize_axis(axis, x.rank()), count, largest);
  return {take_along(x, positions, axis), positions};
}

Value cumulative(const Value& x, Combiner combiner, std::int64_t axis, bool exclusive, bool backward) {
  if (combiner != Combiner::sum && combiner != Combiner::product) bad_argument("only sums and products are cumulative");
  return running_total(combiner, x, normalize_axis(axis, x.rank()), exclusive, backward);
}

Value log_cumulative_sum_exp(const Value& x, std::int64_t axis) {
  const Value rows = move_axis(widened(x), axis, 0);
  const auto step = [&](const Expr& position, const Values& carried) {
    const Value total = log_add_exp(carried[0], row_of(rows, position));
    return Trip{{total}, {total}};
  };
  const Value totals =
      loop({rows.shape()[0], {}, {full(rows.dtype(), tail(rows.shape(), 1), -HUGE_VAL)}, 1, step}).stacked(0);
  return cast(x.dtype(), move_axis(totals, 0, axis));
}

Value negative_log_likelihood(const Value& log_probabilities, const Value& target, const Value& class_weights,
                              LossReduction reduction, std::optional<std::int64_t> ignored_class) {
  const Value x = widened(log_probabilities);
  expect_rank(x.tensor_type(), 2);
  const Value zero = scalar(x.dtype(), 0);
  const Value given =
      cast(DType::i64, require_shape(target, joined({{x.shape()[0]}, tail(x.shape(), 2)}), "the target"));
  const Value ignored =
      ignored_class ? equal(given, dimension(DType::i64, *ignored_class)) : full(DType::boolean, given.shape(), 0);
  const Value classes = checked_below(select(ignored, scalar(DType::i64, 0), given), x.shape()[1]);
  const Value weights =
      select(ignored, zero, class_weights ? widened(take(class_weights, classes, 0)) : scalar(zero.dtype(), 1));
  const Value losses = select(ignored, zero, -squeeze(take_along(x, unsqueeze(classes, {1}), 1), {1}) * weights);
  const Value result = reduction == LossReduction::none ? losses : total(losses);
  return reduction == LossReduction::mean ? result / total(weights) : result;
}

}  // namespace isomorph
