// A convolution leaves its channels side by side, so a sum over its whole image has one task for each few vectors of
// them. Summing each row first gives tasks for any number of threads, which also read the rows that they wrote.

#include <algorithm>

#include "language/blocks.h"
#include "ops/primitives/contraction.h"
#include "ops/primitives/reduce.h"
#include "optimise/passes.h"
#include "optimise/rewriter.h"

namespace isomorph {
namespace {

constexpr std::int64_t least_pixels = 2048;
constexpr std::int64_t most_results = 256;

bool follows_convolution(const Value& x, const RewriteContext& context, int depth = 6) {
  const Call* call = context.producer(x);
  if (call == nullptr || call->op() == nullptr) return false;
  if (call->op() == op_of<Conv>()) return true;
  if (depth == 0 || call->op()->access != Access::elementwise) return false;
  return std::ranges::any_of(call->args, [&](const Term& arg) {
    return same(Value(arg).shape(), x.shape()) && follows_convolution(Value(arg), context, depth - 1);
  });
}

std::optional<Value> reduce_rows_first(const Call& call, const RewriteContext& context) {
  const auto op = match<Reduce>(&call);
  if (!op || op->combiner == Combiner::product) return std::nullopt;
  const Value x(call.args[0]);
  if (x.dtype() != DType::f32 || x.rank() < 4 || op->axes != axis_range(2, x.rank())) return std::nullopt;
  const Shape& shape = x.shape();
  if (provably(product(tail(shape, 2)) < least_pixels) || provably(max(shape[0], 1) * shape[1] > most_results) ||
      !follows_convolution(x, context))
    return std::nullopt;
  return reduce(op->combiner, reduce(op->combiner, x, {x.rank() - 1}), axis_range(2, x.rank() - 1));
}

}  // namespace

Term divide_reductions(const Term& module) {
  const auto convolves = [](const Call& call) { return call.op() == op_of<Conv>(); };
  return any_call(module, convolves) ? rewrite_with(module, {logged<"divide-reductions", reduce_rows_first>}) : module;
}

}  // namespace isomorph
