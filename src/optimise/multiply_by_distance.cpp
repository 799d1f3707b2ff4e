// Relative attention multiplies each row by the embeddings of all buckets of distance, and then gathers a bucket for
// each key. With an embedding for each distance instead, a row's keys are neighbours in the product.

#include <algorithm>

#include "expr/analysis.h"
#include "language/blocks.h"
#include "ops/primitives/contraction.h"
#include "ops/primitives/indexing.h"
#include "optimise/passes.h"
#include "optimise/patterns.h"
#include "optimise/rewriter.h"

namespace isomorph {
namespace {

constexpr std::int64_t most_depth = 64;
constexpr std::int64_t least_buckets = 128;

/// Element `[row, key]` of the result is element `[row, rows + key - row]` of `x`, which has `rows + keys` columns.
Value skewed(const Value& x, const Expr& keys) {
  const Shape leading = part(x.shape(), 0, x.rank() - 2);
  const Expr rows = x.shape()[leading.size()];
  const Expr pitch = max(rows + keys - 1, 0);
  const auto cut = [](const Value& from, const Expr& start, const Expr& count) {
    const std::int64_t last = from.rank() - 1;
    return emit(Slice{with(Index(from.rank(), 0), last, start), Index(from.rank(), 1), with(from.shape(), last, count)},
                {from});
  };
  const Value flat = reshape(x, joined({leading, {rows * (rows + keys)}}));
  return cut(reshape(cut(flat, rows, rows * pitch), joined({leading, {rows, pitch}})), 0, keys);
}

class DistanceFinder {
 public:
  std::optional<Value> operator()(const Call& call, const RewriteContext& context) {
    const auto gather = match<TakeAlong>(&call);
    if (!gather) return std::nullopt;
    const Value products(call.args[0]);
    const Value buckets(call.args[1]);
    const Call* multiply = context.producer(products);
    if (!match<MatMul>(multiply) || multiply->args.size() != 2 || context.uses(products) != 1) return std::nullopt;
    const Shape& shape = buckets.shape();
    const std::int64_t last = buckets.rank() - 1;
    if (gather->axis != last || !same(with(products.shape(), last, shape[last]), shape)) return std::nullopt;
    // The new product has up to twice as many elements as the result, each of which must cost about what a gather does.
    const Expr depth = Value(multiply->args[0]).shape().back();
    const Expr gains = shape[last - 1] <= shape[last] && depth <= most_depth && products.shape()[last] >= least_buckets;
    if (!provably(gains) || product(shape).is(0)) return std::nullopt;

    const Index at = patterns_.index_of(shape);
    const Expr bucket = by_distance(patterns_.read(buckets, at), at);
    if (!bucket.defined() || !may_rewrite<"multiply-by-distance">()) return std::nullopt;

    const Expr& rows = shape[last - 1];
    const Index column = patterns_.index_of({rows + shape[last]});
    // No key reads the first column, and none reads any if there are no rows.
    const Expr of_column = substitute(bucket, {{at[last - 1], rows}, {at[last], max(column[0], 1)}});
    const Value table = patterns_.emit(select(rows * shape[last] > 0, of_column, 0), column);
    const Value embeddings(multiply->args[1]);
    const Value each = emit(Take{embeddings.rank() - 1}, {embeddings, broadcast_to(table, {rows + shape[last]})});
    return skewed(emit(MatMul{}, {Value(multiply->args[0]), each}), shape[last]);
  }

 private:
  /// The formula in terms of the difference between the last two positions. Undefined if it depends on more.
  Expr by_distance(const Expr& given, const Index& at) const {
    const Expr& row = at.end()[-2];
    const Expr& key = at.back();
    if (!varies_with(given, row) || !varies_with(given, key) || !patterns_.tensors_in(given).empty()) return {};
    if (std::any_of(at.begin(), at.end() - 2, std::bind_front(varies_with, given))) return {};
    const Expr formula = map_nodes(given, [](const Expr& node) {
      const Expr index = as_index(node);
      return index.defined() ? cast(node.dtype(), index) : node;
    });
    const Expr shift = symbol("shift");
    return substitute(formula, {{row, row + shift}, {key, key + shift}}).same_as(formula) ? formula : Expr();
  }

  Patterns patterns_{[](const Value& x) { return Builder::current().producer(x); }};
};

}  // namespace

Term multiply_by_distance(const Term& module) {
  const auto gathers = [](const Call& call) { return call.op() == op_of<TakeAlong>(); };
  return any_call(module, gathers) ? rewrite(module, DistanceFinder()) : module;
}

}  // namespace isomorph
