#include "ops/library/experts.h"

#include "ops/control.h"
#include "ops/library/indexing.h"
#include "ops/library/parts.h"
#include "ops/primitives/accumulate.h"
#include "ops/primitives/chosen_blocks.h"
#include "ops/primitives/search.h"
#include "ops/primitives/sequence.h"

namespace isomorph {
namespace {

/// The positions that put a vector in order, and keep that of equal elements.
Value sorting_order(const Value& x) { return top_positions(x, 0, x.shape()[0], false); }

/// Whether each element of a matrix is among the `count` largest of its row.
Value is_among_best(const Value& scores, std::int64_t count) {
  const Value best = unsqueeze(top_positions(scores, 1, count, true), {2});
  const Value hits = cast(DType::i32, equal(best, iota(DType::i64, scores.shape()[1])));
  return less(0, squeeze(reduce(Combiner::sum, hits, {1}), {1}));
}

}  // namespace

Value through_experts(const Value& x, const Value& choices, const Expr& count, const Expert& expert) {
  expect_rank(x.tensor_type(), 2, 2);
  expect_rank(choices.tensor_type(), 2, 2);
  const Shape shape = with(choices.shape(), 0, x.shape()[0]);
  require_that(count > 0, "there are no experts");
  const Value wanted = checked_below(reshape(require_shape(choices, shape, "the choices"), {product(shape)}), count);
  const Value order = sorting_order(wanted);
  const Value sources = order / dimension(DType::i64, max(shape[1], 1));

  const Groups groups = distinct_slices(wanted, 0, true);
  const Value ends = running_total(Combiner::sum, groups.counts, 0);
  const Values facts{take(wanted, groups.firsts, 0), ends - groups.counts, groups.counts};
  // Without rows, one empty trip still tells the width of the result.
  const Expr trips = max(groups.counts.shape()[0], 1);
  Values columns;
  for (const Value& fact : facts) columns.push_back(unsqueeze(fact, {1}));
  const Value table = with_extent(concat(columns, 1), 0, trips);

  const auto serve = [&](const Expr& trip, const Values&) {
    const std::vector<Expr> group = read_integers(row_of(table, trip));
    const Value rows = take(x, slice(sources, 0, group[1], max(group[2], 0)), 0);
    return Trip{{}, {expert(rows, clamp(group[0], 0, count - 1))}};
  };
  const Value results = concat_sequence(loop({trips, {}, {}, 1, serve}).sequences[0], 0);
  return take(results, reshape(sorting_order(order), shape), 0);
}

Value ExpertLayer::operator()(const Value& rows, const Expr& number) const {
  const Value y = weights ? matmul(rows, transpose(row_of(weights, number), {1, 0}))
                          : chosen_block_matmul({bits, experts, number}, rows, packed, rounds_rows);
  return bias ? y + row_of(bias, number) : y;
}

Value best_in_groups(const Value& scores, std::int64_t count, std::int64_t groups, std::int64_t kept_groups,
                     std::int64_t per_group) {
  expect_rank(scores.tensor_type(), 2, 2);
  if (std::min({count, kept_groups, per_group}) < 1 || kept_groups > groups)
    bad_argument("the counts of experts and groups must be positive, and no more groups kept than there are");
  const Expr& experts = scores.shape()[1];
  const Expr size = experts / groups;
  require_that(experts % groups == 0 && count <= size * kept_groups,
               "{} experts cannot be chosen from {} of {} equal groups of {} in all",
               {count, kept_groups, groups, experts});
  if (kept_groups == groups) return is_among_best(scores, count);
  const Value grouped = reshape(scores, {scores.shape()[0], groups, size});
  const Value leaders = take_along(grouped, top_positions(grouped, 2, min(size, per_group), true), 2);
  const Value is_kept = unsqueeze(is_among_best(squeeze(reduce(Combiner::sum, leaders, {2}), {2}), kept_groups), {2});
  return is_among_best(reshape(select(is_kept, grouped, scalar(scores.dtype(), -HUGE_VAL)), scores.shape()), count);
}

}  // namespace isomorph
