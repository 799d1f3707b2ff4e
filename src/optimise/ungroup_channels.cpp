// Group normalisation reshapes [batch, channels, space...] to [batch, groups, ...], which only a row-major tensor can
// do for free. A sum over a group becomes sums over its channels, and the reshape then moves behind the elementwise
// calls, up to the one that undoes it.

#include <algorithm>
#include <unordered_map>

#include "language/blocks.h"
#include "ops/primitives/contraction.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/reduce.h"
#include "optimise/passes.h"
#include "optimise/rewriter.h"

namespace isomorph {
namespace {

/// The image that `x` groups the channels of; empty if there is none.
Value image_behind(const Value& x, const RewriteContext& context) {
  const Call* call = context.producer(x);
  if (!match<Reshape>(call) || x.rank() < 3) return {};
  const Value image(call->args[0]);
  if (image.rank() < 3 || !image.shape()[0].same_as(x.shape()[0]) || same(image.shape(), x.shape())) return {};
  const Expr& channels = image.shape()[1];
  const Expr& groups = x.shape()[1];
  return channels.as_integer() && provably(min(channels, groups) > 0) && (channels % groups).is(0) ? image : Value();
}

/// An operand that has at most one value for each group, with one for each channel; empty if it has more.
Value for_each_channel(const Value& operand, const Shape& grouped, const Value& image) {
  if (product(operand.shape()).is(1)) return emit(Reshape{{}}, {operand});
  const Shape shape = joined({Shape(grouped.size() - operand.rank(), 1), operand.shape()});
  if (!product(tail(shape, 2)).is(1)) return {};
  const Expr& channels = image.shape()[1];
  // Unlike a view, this is stored, so that its readers need no division.
  const Value per_group = scalar(DType::i64, static_cast<double>((channels / shape[1]).payload()));
  const Value groups = apply(Op::divide, {iota(DType::i64, channels), per_group});
  const Value spread = take(emit(Reshape{{shape[0], shape[1]}}, {operand}), groups, 1);
  return emit(Reshape{joined({{shape[0], channels}, Shape(image.rank() - 2, 1)})}, {spread});
}

class Ungrouper {
 public:
  std::optional<Value> operator()(const Call& call, const RewriteContext& context) {
    if (const auto op = match<Reduce>(&call)) return sum_by_channel(*op, Value(call.args[0]), context);
    if (call.op()->access == Access::elementwise) return compute_by_channel(call, context);
    const auto op = match<Reshape>(&call);
    const Value image = op ? image_of(call.args[0]) : Value();
    if (!image) return std::nullopt;
    return same(image.shape(), op->shape) ? image : emit(*op, {image});
  }

 private:
  Value image_of(const Term& grouped) const { return images_.contains(grouped) ? images_.at(grouped) : Value(); }

  /// The centred image has two readers, and is cheaper to compute in both than to store.
  static Value afresh(const Value& image, const RewriteContext& context) {
    const Call* call = context.producer(image);
    const bool centres = call != nullptr && call->op() == elementwise_op(Op::subtract) &&
                         !same(Value(call->args[1]).shape(), image.shape());
    return centres ? Value(call->args[0]) - Value(call->args[1]) : image;
  }

  std::optional<Value> sum_by_channel(const Reduce& op, const Value& x, const RewriteContext& context) {
    const Value image = image_behind(x, context);
    if (!image || x.dtype() != DType::f32 || op.axes != axis_range(2, x.rank()) || !may_rewrite<"ungroup-channels">())
      return std::nullopt;
    images_.emplace(x.term(), image);
    const Shape groups = part(x.shape(), 0, 2);
    const Value channels = reduce(op.combiner, image, axis_range(2, image.rank()));
    const Value grouped = emit(Reshape{joined({groups, {image.shape()[1] / groups[1]}})}, {channels});
    return emit(Reshape{joined({groups, Shape(x.rank() - 2, 1)})}, {reduce(op.combiner, grouped, {2})});
  }

  std::optional<Value> compute_by_channel(const Call& call, const RewriteContext& context) {
    const Shape shape = Value(context.result()).shape();
    const auto is_grouped = [&](const Term& arg) { return image_of(arg) && same(Value(arg).shape(), shape); };
    const auto main = std::ranges::find_if(call.args, is_grouped);
    if (main == call.args.end()) return std::nullopt;
    const Value image = image_of(*main);
    std::vector<Value> operands;
    for (const Term& arg : call.args) {
      const bool is_alike = is_grouped(arg) && same(image_of(arg).shape(), image.shape());
      if (is_alike && &arg != &call.args.front() && arg.node() == call.args.front().node()) {
        operands.push_back(operands.front());
      } else {
        operands.push_back(is_alike ? afresh(image_of(arg), context) : for_each_channel(Value(arg), shape, image));
      }
      if (!operands.back()) return std::nullopt;
    }
    const Value result = Builder::current().call(call.op(), operands, call.attrs);
    const Value grouped = emit(Reshape{shape}, {result});
    images_.emplace(grouped.term(), result);
    return grouped;
  }

  std::unordered_map<Term, Value> images_;  ///< Behind each tensor whose groups are normalised.
};

}  // namespace

Term ungroup_channels(const Term& module) {
  const auto convolves = [](const Call& call) { return call.op() == op_of<Conv>(); };
  return any_call(module, convolves) ? rewrite(module, Ungrouper()) : module;
}

}  // namespace isomorph
