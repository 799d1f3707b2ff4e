#pragma once

#include "ops/primitives/movement.h"

namespace isomorph {

enum class Reduction : std::uint8_t { sum, product, min, max, mean, l1, l2, sum_square, log_sum, log_sum_exp };

/// Ascending, not negative, and each once.
Axes axis_set(Axes axes, std::int64_t rank);
/// Without `axes`, along all. An axis may come twice.
Value reduce_axes(const Value& x, Reduction reduction, const std::optional<Axes>& axes, bool keep_axes);

/// The position of the first or `last` largest element, or else the smallest. A NaN counts as the most extreme.
Value arg_extreme(const Value& x, std::int64_t axis, bool largest, bool keep_axis, bool last);
/// One at the first largest element along `axis`, and zero elsewhere.
Value hardmax(const Value& x, std::int64_t axis);
/// The elements, in order, and their positions.
std::array<Value, 2> top_k(const Value& x, const Expr& count, std::int64_t axis, bool largest);

/// Running sums or products. An `exclusive` one leaves out the element itself.
Value cumulative(const Value& x, Combiner combiner, std::int64_t axis, bool exclusive, bool backward);
Value log_cumulative_sum_exp(const Value& x, std::int64_t axis);

enum class LossReduction : std::uint8_t { mean, sum, none };
/// Of [batch, classes, ...] for the classes in `target`, [batch, ...], in the accumulator's type.
Value negative_log_likelihood(const Value& log_probabilities, const Value& target, const Value& class_weights,
                              LossReduction reduction, std::optional<std::int64_t> ignored_class);

}  // namespace isomorph
