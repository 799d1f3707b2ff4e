#include "ops/library/products.h"

#include <map>

#include "ops/control.h"
#include "ops/library/experts.h"
#include "ops/library/indexing.h"
#include "ops/library/parts.h"
#include "ops/primitives/distances.h"

namespace isomorph {
namespace {

Value transposed_if(bool wanted, const Value& x) { return wanted && x.rank() >= 2 ? move_axis(x, -1, -2) : x; }

/// A letter of an einsum, or a negative number for an axis of its "...", counted from the end.
using Labels = std::vector<std::int64_t>;

std::int64_t position_in(const Labels& labels, std::int64_t label) {
  return std::ranges::find(labels, label) - labels.begin();
}

Labels parse_labels(std::string_view term, std::int64_t elided_axes) {
  Labels labels;
  for (bool seen_dots = false; !term.empty();) {
    if (term.starts_with("...") && !std::exchange(seen_dots, true)) {
      for (const std::int64_t axis : axis_range(-elided_axes, 0)) labels.push_back(axis);
      term.remove_prefix(3);
    } else if ((term[0] >= 'a' && term[0] <= 'z') || (term[0] >= 'A' && term[0] <= 'Z')) {
      labels.push_back(term[0]);
      term.remove_prefix(1);
    } else {
      bad_argument(fmt::format("the equation cannot be read at \"{}\"", term));
    }
  }
  return labels;
}

/// A tensor with a label on each axis.
struct Factor {
  Value x;
  Labels labels;

  Shape extents_of(const Labels& chosen) const {
    Shape extents;
    for (const std::int64_t label : chosen) extents.push_back(x.shape()[position_in(labels, label)]);
    return extents;
  }

  Value arranged(const Labels& order) const {
    Axes axes;
    for (const std::int64_t label : order) axes.push_back(position_in(labels, label));
    return transpose(x, axes);
  }

  /// Takes the diagonal wherever a label comes twice.
  void merge_repeats() {
    for (std::int64_t axis = std::ssize(labels) - 1; axis > 0; --axis) {
      const std::int64_t first = position_in(labels, labels[axis]);
      if (first == axis) continue;
      const Expr extent = x.shape()[first];
      x = move_axis(require_shape(x, with(x.shape(), axis, extent), "an operand with a repeated label"), axis, first);
      x = reshape(x, joined({part(x.shape(), 0, first), {extent * extent}, tail(x.shape(), first + 2)}));
      x = emit(Slice{Index(x.rank(), 0), with(Index(x.rank(), 1), first, extent + 1), with(x.shape(), first, extent)},
               {x});
      labels.erase(labels.begin() + axis);
    }
  }

  void sum_all_but(const Labels& kept) {
    Axes axes;
    for (std::int64_t axis = 0; axis < std::ssize(labels); ++axis) {
      if (!contains(kept, labels[axis])) axes.push_back(axis);
    }
    x = squeeze(reduce(Combiner::sum, x, axes), axes);
    std::erase_if(labels, [&](std::int64_t label) { return !contains(kept, label); });
  }
};

Labels chained(std::initializer_list<Labels> lists) {
  Labels all;
  for (const Labels& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

/// One batched matrix product, which sums over the shared labels that are not `kept`.
Factor contract(Factor a, Factor b, const Labels& kept) {
  a.sum_all_but(chained({kept, b.labels}));
  b.sum_all_but(chained({kept, a.labels}));
  Labels batch;
  Labels rows;
  Labels summed;
  Labels columns = b.labels;
  for (const std::int64_t label : a.labels) {
    (std::erase(columns, label) == 0 ? rows : contains(kept, label) ? batch : summed).push_back(label);
  }
  const Shape depth = broadcast_shape(a.extents_of(summed), b.extents_of(summed));
  const auto matrices = [&](const Value& x, const Shape& height, const Shape& width) {
    const Shape outer = part(x.shape(), 0, std::ssize(batch));
    return reshape(broadcast_to(x, joined({outer, height, width})), joined({outer, {product(height), product(width)}}));
  };
  const Value left = matrices(a.arranged(chained({batch, rows, summed})), a.extents_of(rows), depth);
  const Value right = matrices(b.arranged(chained({batch, summed, columns})), depth, b.extents_of(columns));
  const Value y = summed.empty() ? left * right : matmul(left, right);
  return {reshape(y, joined({part(y.shape(), 0, std::ssize(batch)), a.extents_of(rows), b.extents_of(columns)})),
          chained({batch, rows, columns})};
}

std::vector<Factor> parse_factors(std::string_view terms, const std::vector<Value>& operands) {
  if (std::ranges::count(terms, ',') + 1 != std::ssize(operands))
    bad_argument("the equation needs one term for each input");
  std::vector<Factor> factors;
  for (const Value& operand : operands) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    const Labels labels = parse_labels(term, operand.rank() - std::ssize(parse_labels(term, 0)));
    expect_rank(operand.tensor_type(), std::ssize(labels), std::ssize(labels));
    expect_same_dtype(operand.tensor_type(), operands.front().tensor_type());
    factors.push_back({widened(operand), labels});
  }
  return factors;
}

/// Without "->", the result has the axes of "..." and the letters that come once, in order.
Labels result_labels(std::optional<std::string_view> term, const std::vector<Factor>& factors) {
  std::map<std::int64_t, int> counts;
  for (const Factor& factor : factors) {
    for (const std::int64_t label : factor.labels) ++counts[label];
  }
  Labels labels;
  for (const auto& [label, count] : counts) {
    if (label < 0 || (count == 1 && !term)) labels.push_back(label);
  }
  if (!term) return labels;
  labels = parse_labels(*term, std::ssize(labels));
  for (const std::int64_t label : labels) {
    if (counts.erase(label) == 0) bad_argument("a label of the equation's result comes twice, or is on no input");
  }
  return labels;
}

}  // namespace

Value gemm(const Value& a, const Value& b, const Value& c, double alpha, double beta, bool transpose_a,
           bool transpose_b) {
  const DType dtype = a.dtype();
  expect_rank(b.tensor_type(), 2, 2);
  const bool needs_reals = !is_float(dtype) && (alpha != std::trunc(alpha) || beta != std::trunc(beta));
  const auto scaled = [&](const Value& x, double factor) {
    const Value wide = needs_reals ? cast(DType::f64, x) : widened(x);
    if (factor < 0 && is_unsigned(wide.dtype())) return scalar(dtype, 0) - wide * -factor;
    return factor == 1 ? wide : wide * factor;
  };
  const Value left = widened(transposed_if(transpose_a, a));
  const Value y = scaled(matmul(left, widened(transposed_if(transpose_b, b))), alpha);
  if (!c || beta == 0) return cast(dtype, y);
  return cast(dtype, require_shape(y + scaled(c, beta), y.shape(), "the sum with C"));
}

Value chosen_matmul(const Value& x, const Value& weights, const Value& choices, const Value& bias, bool transposed) {
  expect_rank(weights.tensor_type(), 3, 3);
  const Value wide = widened(weights);
  const Value y = through_experts(widened(x), choices, weights.shape()[0], [&](const Value& rows, const Expr& number) {
    return matmul(rows, transposed_if(transposed, row_of(wide, number)));
  });
  return cast(x.dtype(), bias ? y + widened(take_rows(bias, choices)) : y);
}

Value squared_distances(const Value& a, const Value& b) {
  for (const Value& x : {a, b}) expect_rank(x.tensor_type(), 2, 2);
  const Value rows = widened(require_shape(a, {a.shape()[0], b.shape()[1]}, "the input"));
  const Value columns = transpose(widened(b), {1, 0});
  // So few terms cost less than the passes that a matrix product needs.
  constexpr std::int64_t few_terms = 16;
  if (provably(b.shape()[1] <= few_terms)) {
    const Value gaps = unsqueeze(rows, {2}) - columns;
    return cast(a.dtype(), squeeze(reduce(Combiner::sum, gaps * gaps, {1}), {1}));
  }
  // Expanding the square cancels digits where two points lie much nearer to each other than to the origin, and those
  // pairs are mended. One of the points serves as the origin: it lies among the others, and keeps whole numbers whole.
  const Value origin = with_extent(widened(b), 0, 1);
  const Value left = rows - origin;
  const Value right = widened(b) - origin;
  const Value left_squares = reduce(Combiner::sum, left * left, {1});
  const Value right_squares = transpose(reduce(Combiner::sum, right * right, {1}), {1, 0});
  const Value estimates = matmul(left, transpose(right, {1, 0})) * -2 + left_squares + right_squares;
  // The error of a sum grows with the root of its length.
  const Value least_share = sqrt(dimension(rows.dtype(), b.shape()[1])) / 1024;
  const Value row_limits = left_squares * least_share;
  return cast(a.dtype(), mend_distances(estimates, row_limits, right_squares * least_share, rows, columns));
}

Value einsum(std::string equation, const Values& operands) {
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  std::vector<Factor> factors = parse_factors(equation.substr(0, arrow), operands);
  const Labels wanted =
      result_labels(arrow == std::string::npos ? std::nullopt : std::optional(equation.substr(arrow + 2)), factors);
  for (Factor& factor : factors) factor.merge_repeats();

  Factor result = factors.front();
  for (std::size_t next = 1; next < factors.size(); ++next) {
    Labels kept = wanted;
    for (std::size_t later = next + 1; later < factors.size(); ++later) kept = chained({kept, factors[later].labels});
    result = contract(result, factors[next], kept);
  }
  result.sum_all_but(wanted);
  return cast(operands[0].dtype(), result.arranged(wanted));
}

}  // namespace isomorph
