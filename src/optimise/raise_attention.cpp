#include <algorithm>
#include <cmath>
#include <cstring>

#include "expr/op_table.h"
#include "language/blocks.h"
#include "ops/broadcast.h"
#include "ops/primitives/append.h"
#include "ops/primitives/contraction.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/fused_attention.h"
#include "ops/primitives/reduce.h"
#include "optimise/passes.h"
#include "optimise/rewriter.h"
#include "optimise/thresholds.h"

namespace isomorph {
namespace {

constexpr int most_steps = 10;

std::optional<Op> elementwise_of(const Call* call) {
  if (call == nullptr || call->op() == nullptr || call->op()->access != Access::elementwise) return std::nullopt;
  const std::optional<Op> op = op_named(call->op()->name);
  return op && is_elementwise(*op) ? op : std::nullopt;
}

Shape leading_of(const Shape& shape) { return part(shape, 0, std::max<std::int64_t>(std::ssize(shape) - 2, 0)); }

/// Gives a stack of matrices, which is broadcast to the leading dimensions `from`, the leading dimensions `to`.
Value regrouped(const Value& x, const Shape& from, const Shape& to) {
  if (x.rank() <= 2) return x;
  const Shape matrix = tail(x.shape(), x.rank() - 2);
  if (product(leading_of(x.shape())).is(1)) return reshape(x, matrix);
  if (to.size() >= from.size() && same(to, joined({Shape(to.size() - from.size(), 1), from}))) return x;
  return emit(Reshape{joined({to, matrix})}, {broadcast_to(x, joined({from, matrix}))});
}

class AttentionFinder {
 public:
  explicit AttentionFinder(const RewriteContext& context) : context_(context) {}

  std::optional<Value> raise(const Value& weights, const Value& values) {
    const Value scores = softmax_behind(weights);
    if (!scores || !find_product(scores, most_steps)) return std::nullopt;
    for (const Call* view : views_after_softmax_) follow_view(*view);

    const Shape leading = elementwise_shape(std::array{leading_of(weights.shape()), leading_of(values.shape())});
    const Shape padded = joined({{1, 1}, leading});
    // Heads that were folded into the batch come apart again, as their mask has them.
    const bool unfolds = leading.size() == 1 && !unfolded_.empty() && product(unfolded_).same_as(leading[0]);
    const Shape heads = unfolds ? unfolded_ : Shape{product(std::span(padded).first(padded.size() - 1)), padded.back()};
    const auto in_heads = [&](const Value& x) {
      return broadcast_to(regrouped(x, leading, heads), joined({heads, tail(x.shape(), x.rank() - 2)}));
    };
    parts_.queries = in_heads(parts_.queries);
    parts_.keys = move_axis(in_heads(parts_.keys), 2, 3);
    parts_.values = in_heads(values);
    for_each_extra([&](const Value& x) { return regrouped(x, leading, heads); });
    // With no keys at all, the product is an empty sum.
    const Value is_empty = dimension(DType::boolean, select(parts_.keys.shape()[2] == 0, 1, 0));
    parts_.sink = select(is_empty, scalar(DType::f32, 0), scalar(DType::f32, -HUGE_VAL));
    const Value result = attend(parts_);
    const Shape shape = joined({leading, tail(result.shape(), 2)});
    return same(shape, result.shape()) ? result : emit(Reshape{shape}, {result});
  }

 private:
  /// The operands of the call of `op` that gives `x`; empty if there is none.
  std::vector<Value> operands_of(const Value& x, Op op) const {
    const Call* call = context_.producer(x);
    if (elementwise_of(call) != op) return {};
    return {call->args.begin(), call->args.end()};
  }

  bool is_row_reduction(const Value& x, Combiner combiner, const Value& source) const {
    const Call* call = context_.producer(x);
    const auto reduce = match<Reduce>(call);
    return reduce && reduce->combiner == combiner && reduce->axes == Axes{x.rank() - 1} &&
           call->args[0] == source.term();
  }

  /// A reshape of the leading axes, or a relabelling.
  static bool is_harmless_view(const Call* call) {
    if (is_corner_slice(call)) return true;
    const auto reshape = match<Reshape>(call);
    if (!reshape || reshape->shape.size() < 2) return false;
    const Value source(call->args[0]);
    return source.rank() >= 2 && same(std::span(reshape->shape).last(2), std::span<const Expr>(source.shape()).last(2));
  }

  /// The scores that `weights` are the softmax of; empty if there are none.
  Value softmax_behind(Value weights) {
    for (const Call* view = nullptr;
         context_.uses(weights) == 1 && is_harmless_view(view = context_.producer(weights));) {
      if (!weights.shape().back().same_as(Value(view->args[0]).shape().back())) return {};
      views_after_softmax_.insert(views_after_softmax_.begin(), view);
      weights = Value(view->args[0]);
    }
    // Weights that are needed anyway are better multiplied as they are.
    if (context_.uses(weights) != 1) return {};
    if (const auto choice = operands_of(weights, Op::select); !choice.empty()) {
      const auto negated = operands_of(choice[0], Op::bit_not);
      const auto compared = negated.empty() ? negated : operands_of(negated[0], Op::equal);
      const auto is_chosen = [&](const Value& x) { return x.term() == choice[2].term(); };
      if (number_in(choice[1]) != 0 || std::ranges::count_if(compared, is_chosen) != 2) return {};
      if (choice[2].rank() != weights.rank()) return {};
      parts_.blind = Blind::undefined;
      weights = choice[2];
    }
    const auto quotient = operands_of(weights, Op::divide);
    if (quotient.empty() || !is_row_reduction(quotient[1], Combiner::sum, quotient[0])) return {};
    const auto exponent = operands_of(quotient[0], Op::exp);
    const auto difference = exponent.empty() ? exponent : operands_of(exponent[0], Op::subtract);
    return !difference.empty() && is_row_reduction(difference[1], Combiner::max, difference[0]) ? difference[0]
                                                                                                : Value();
  }

  /// Follows the scores back to a product, and notes it and each step after it.
  bool find_product(const Value& scores, int depth) {
    const Call* call = context_.producer(scores);
    if (match<MatMul>(call)) return take_product(Value(call->args[0]), Value(call->args[1]));
    if (depth == 0 || call == nullptr || is_threshold(*call, scores.type())) return false;
    if (is_harmless_view(call)) {
      if (!find_product(Value(call->args[0]), depth - 1)) return false;
      follow_view(*call);
      return true;
    }
    const std::optional<Op> op = elementwise_of(call);
    for (std::size_t place = 0; op && place < call->args.size(); ++place) {
      const Value source(call->args[place]);
      if (source.dtype() != DType::f32 || !same(source.shape(), scores.shape()) || !find_product(source, depth - 1))
        continue;
      ScoreStep step{*op};
      for (const Term& arg : call->args) {
        step.operands.push_back(step.operands.size() == place ? Value() : narrowed(Value(arg), most_steps));
      }
      if (*op != Op::add || number_in(step.operands[1 - place]) != 0) parts_.steps.push_back(std::move(step));
      return true;
    }
    return false;
  }

  /// The keys stay transposed until the end.
  bool take_product(const Value& queries, const Value& keys) {
    if (keys.constant() != nullptr || !queries.shape().back().as_integer()) return false;
    double scale = 1;
    const auto unscaled = [&](const Value& x) {
      const auto factors = operands_of(x, Op::multiply);
      const double factor = factors.empty() || factors[0].rank() != x.rank() ? 0 : number_in(factors[1]).value_or(0);
      if (!(std::abs(factor) > 0x1p-16 && std::abs(factor) < 0x1p16)) return x;
      scale *= factor;
      return factors[0];
    };
    parts_.queries = unscaled(queries);
    parts_.keys = unscaled(keys);
    if (scale != 1) parts_.steps.push_back({Op::multiply, {{}, scalar(DType::f32, scale)}});
    return true;
  }

  void for_each_extra(const std::function<Value(const Value&)>& change) {
    for (ScoreStep& step : parts_.steps) {
      for (Value& operand : step.operands) operand = operand ? change(operand) : operand;
    }
  }

  /// Moves a view of the scores in front of all that they are made of.
  void follow_view(const Call& view) {
    const Shape from = leading_of(Value(view.args[0]).shape());
    const auto slice = match<Slice>(&view);
    const Shape to = slice ? slice->shape : match<Reshape>(&view)->shape;
    if (from.size() == 2) unfolded_ = from;
    const auto follow = [&](const Value& x, const Shape& shape) {
      return slice ? relabel(x, where_varying(x, shape)) : regrouped(x, from, leading_of(to));
    };
    const Expr width = parts_.queries.shape().back();
    const std::int64_t last = std::ssize(to) - 1;
    parts_.queries = follow(parts_.queries, with(to, last, width));
    parts_.keys = follow(parts_.keys, with(to, last - 1, width));
    for_each_extra([&](const Value& x) { return follow(x, to); });
  }

  /// `x` without the axes along which it only repeats. Exporters expand a mask of keys to one for every query.
  Value narrowed(const Value& x, int depth) const {
    if (const Tensor* tensor = x.constant()) {
      const auto bytes = tensor->bytes();
      const std::size_t size = size_of(x.dtype());
      const bool repeats = bytes.size() > size && std::memcmp(bytes.data(), &bytes[size], bytes.size() - size) == 0;
      return repeats ? relabel(x, Shape(x.rank(), 1)) : x;
    }
    const Call* call = context_.producer(x);
    if (depth == 0 || call == nullptr || call->op() == nullptr) return x;
    const bool is_broadcast = call->op() == op_of<BroadcastTo>();
    if (is_broadcast || is_corner_slice(call)) {
      const Value source = narrowed(Value(call->args[0]), depth - 1);
      const Shape shape = where_varying(source, x.shape());
      return is_broadcast ? broadcast_to(source, shape) : relabel(source, shape);
    }
    if (call->op()->access != Access::elementwise || x.dtype() == DType::string) return x;
    std::vector<Value> operands;
    bool has_changed = false;
    for (const Term& arg : call->args) {
      operands.push_back(narrowed(Value(arg), depth - 1));
      has_changed = has_changed || !same(operands.back().shape(), Value(arg).shape());
    }
    return has_changed ? Builder::current().call(call->op(), operands, call->attrs) : x;
  }

  const RewriteContext& context_;
  std::vector<const Call*> views_after_softmax_;
  Shape unfolded_;  ///< The last batch and heads that the scores had apart.
  AttentionParts parts_;
};

std::optional<Value> find_attention(const Call& call, const RewriteContext& context) {
  if (call.op() != op_of<MatMul>()) return std::nullopt;
  const Value values(call.args[1]);
  if (values.dtype() != DType::f32 || !values.shape().back().as_integer()) return std::nullopt;
  return AttentionFinder(context).raise(Value(call.args[0]), values);
}

}  // namespace

Term raise_attention(const Term& module) {
  const auto multiplies = [](const Call& call) { return call.op() == op_of<MatMul>(); };
  return any_call(module, multiplies) ? rewrite(module, logged<"raise-attention", find_attention>) : module;
}

}  // namespace isomorph
