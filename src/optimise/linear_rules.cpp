#include "optimise/linear_rules.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/axes.h"
#include "ops/layers.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/reduce.h"

namespace isomorph {
namespace {

bool is_finite_constant(const Value& value) {
  return value.constant() != nullptr && value.dtype() == DType::f32 &&
         std::ranges::all_of(value.constant()->elements<float>(), [](float element) { return std::isfinite(element); });
}

/// Whether `folded` has lost none of the weights that it was scaled from, by overflow or among the denormals.
bool keeps_range(const Value& plain, const Value& folded) {
  const auto survives = [](float before, float after) { return std::isnormal(after) || !std::isnormal(before); };
  return is_finite_constant(folded) &&
         std::ranges::equal(plain.constant()->elements<float>(), folded.constant()->elements<float>(), survives);
}

/// A call of `op` with one finite constant operand, which for an operation that does not commute is the second.
struct WithConstant {
  Value operand;
  Value constant;
};

std::optional<WithConstant> with_constant(const Call* call, Op op) {
  if (call == nullptr || call->op() != elementwise_op(op)) return std::nullopt;
  const Value a(call->args[0]);
  const Value b(call->args[1]);
  if (is_finite_constant(b)) return WithConstant{a, b};
  if ((op == Op::add || op == Op::multiply) && is_finite_constant(a)) return WithConstant{b, a};
  return std::nullopt;
}

/// The weights of one output channel. Most questions about them are settled by the first few.
struct Filter {
  const float* first;
  std::int64_t terms;
  std::int64_t stride;

  bool has(auto holds) const {
    for (std::int64_t term = 0; term < terms; ++term) {
      if (holds(first[term * stride])) return true;
    }
    return false;
  }
  /// Whether some weight is at least this large.
  bool reaches(double size) const {
    return has([&](float weight) { return std::abs(weight) >= size; });
  }
  bool is_whole() const {
    return !has([](float weight) { return weight != std::trunc(weight); }) && reaches(1);
  }
};

struct Layer {
  Call call;
  Value input;
  Value weights;
  Value bias;  ///< Possibly empty.
  std::int64_t rank;
  bool spoils_infinities = false;  ///< Whether an infinite sum gives NaN.

  bool is_conv() const { return call.op() == op_of<Conv>(); }
  bool is_pointwise() const {
    const auto conv = match<Conv>(&call);
    const bool is_empty = product(input.shape()).is(0) || weights.constant()->count() == 0;
    return conv && !is_empty && isomorph::is_pointwise(*conv, input.shape(), weights.shape());
  }
  /// Scaled, such weights would take twice the room.
  bool fits_16_bits() const { return storage_for(weights.constant()->elements<float>(), true) != DType::f32; }
  std::int64_t output_axis() const { return is_conv() ? 1 : rank - 1; }
  const Expr& outputs() const { return is_conv() ? weights.shape()[0] : weights.shape().back(); }

  /// One for each output channel, of each matrix if there are several.
  std::vector<Filter> filters() const {
    // The weights lie as [sets][terms][columns].
    const Extents& shape = weights.constant()->shape();
    const std::int64_t terms = is_conv() ? product(tail(weights.shape(), 1)).payload() : shape.end()[-2];
    const std::int64_t columns = is_conv() ? 1 : shape.back();
    const std::span<const float> all = weights.constant()->elements<float>();
    std::vector<Filter> filters;
    for (std::int64_t set = 0; set < std::ssize(all); set += terms * columns) {
      for (std::int64_t column = 0; column < columns; ++column) filters.push_back({&all[set + column], terms, columns});
    }
    return filters;
  }
  /// Whether the weights may be changed, and the bias and `shift` with them. Whole weights count, select or mask. A
  /// large shift centres the data, and would take its digits along.
  bool may_merge(const Value& shift = {}) const {
    constexpr double most_shift = 256;
    for (std::int64_t output = 0; const Filter& filter : filters()) {
      const auto is_large = [&](const Value& term) {
        if (!term) return false;
        const double size = std::abs(term.constant()->real_at(output % term.constant()->count()));
        return size > 0 && !filter.reaches(size / most_shift);
      };
      if (filter.is_whole() || is_large(bias) || is_large(shift)) return false;
      ++output;
    }
    return true;
  }

  /// Whether a constant that is broadcast against the result varies with the output channel at most.
  bool is_per_output(const Value& constant) const {
    for (std::int64_t axis = rank - constant.rank(); const Expr& extent : constant.shape()) {
      if (axis < 0 || !(extent.is(1) || (axis == output_axis() && extent.same_as(outputs())))) return false;
      ++axis;
    }
    return true;
  }

  Value emit() const {
    // The layer keeps its own name, though the rule was set off by a later node.
    Builder& builder = Builder::current();
    const std::string origin = builder.origin();
    builder.set_origin(call.origin);
    const Value sums = builder.call(call.op(), {input, weights}, call.attrs);
    builder.set_origin(origin);
    const Value kept = spoils_infinities ? sums + sums * 0 : sums;
    return bias ? kept + bias : kept;
  }
};

std::optional<Layer> as_layer(const Call* call) {
  if (call == nullptr || !is_contraction(*call)) return std::nullopt;
  const Value input(call->args[0]);
  const Value weights(call->args[1]);
  if (weights.constant() == nullptr || weights.dtype() != DType::f32) return std::nullopt;
  return Layer{*call, input, weights, {}, std::max(input.rank(), weights.rank())};
}

/// The layer that gives `value`, if nothing else uses its parts. With `is_shared`, others may use `value` itself.
std::optional<Layer> layer_behind(const Value& value, const RewriteContext& context, bool is_shared = false) {
  if (!is_shared && context.uses(value) != 1) return std::nullopt;
  const auto biased = with_constant(context.producer(value), Op::add);
  if (!biased) return as_layer(context.producer(value));
  std::optional<Layer> layer = as_layer(context.producer(biased->operand));
  if (!layer || context.uses(biased->operand) != 1 || !layer->is_per_output(biased->constant)) return std::nullopt;
  layer->bias = biased->constant;
  return layer;
}

std::optional<Layer> as_pointwise(const Call& call) {
  const std::optional<Layer> layer = as_layer(&call);
  return layer && layer->is_pointwise() ? layer : std::nullopt;
}

Value pointwise(const Value& x, const Value& weights) {
  const std::size_t rank = x.rank() - 2;
  const std::vector<std::int64_t> ones(rank, 1);
  return emit(Conv{ones, ones, Index(rank, 0), tail(x.shape(), 2), 1}, {x, weights});
}

bool is_positive(const Value& weights) {
  return std::ranges::all_of(weights.constant()->elements<float>(), [](float weight) { return weight > 0; });
}

/// Whether each input of `first` reaches each output of `second` by paths that differ in sign, or by a zero weight.
bool mixes_signs(const Value& second, const Value& first) {
  const auto signs = [](const Value& x) { return cast(DType::f32, less(0, x)) - cast(DType::f32, less(x, 0)); };
  const Value later = signs(second);
  const Value agreement = matmul(later, signs(first));
  const auto is_mixed = [paths = first.shape()[0].payload()](float sum) { return std::llround(std::abs(sum)) < paths; };
  return agreement.constant() != nullptr && std::ranges::all_of(agreement.constant()->elements<float>(), is_mixed);
}

/// What a pointwise convolution gives for a constant that is the same in every pixel.
Value pointwise_of_constant(const Value& constant, const Value& weights) {
  const Value pixel = broadcast_to(constant, with(weights.shape(), 0, 1));
  return reshape(reduce(Combiner::sum, weights * pixel, {1}), with(pixel.shape(), 1, weights.shape()[0]));
}

}  // namespace

std::optional<Value> absorb_scale(const Call& call, const RewriteContext& context) {
  const Op op = call.op() == elementwise_op(Op::divide) ? Op::divide : Op::multiply;
  const auto scaled = with_constant(&call, op);
  std::optional<Layer> layer = scaled ? layer_behind(scaled->operand, context) : std::nullopt;
  if (!layer || !layer->is_per_output(scaled->constant) || layer->fits_16_bits()) return std::nullopt;
  if (!layer->may_merge()) return std::nullopt;
  const Value plain = layer->weights;
  const Expr count = product(scaled->constant.shape());
  const Shape per_output =
      with(Shape(layer->weights.rank(), 1), layer->is_conv() ? 0 : layer->weights.rank() - 1, count);
  layer->weights = apply(op, {layer->weights, reshape(scaled->constant, per_output)});
  if (layer->bias) layer->bias = apply(op, {layer->bias, scaled->constant});
  if (!keeps_range(plain, layer->weights) || (layer->bias && !is_finite_constant(layer->bias))) return std::nullopt;
  return layer->emit();
}

std::optional<Value> absorb_shift(const Call& call, const RewriteContext& context) {
  const Op op = call.op() == elementwise_op(Op::subtract) ? Op::subtract : Op::add;
  const auto shifted = with_constant(&call, op);
  std::optional<Layer> layer = shifted ? layer_behind(shifted->operand, context) : std::nullopt;
  if (!layer || !layer->is_per_output(shifted->constant) || (!layer->bias && op == Op::add)) return std::nullopt;
  if (layer->bias && !layer->may_merge(shifted->constant)) return std::nullopt;
  layer->bias = layer->bias ? apply(op, {layer->bias, shifted->constant}) : -shifted->constant;
  return is_finite_constant(layer->bias) ? std::optional(layer->emit()) : std::nullopt;
}

std::optional<Value> absorb_input_affine(const Call& call, const RewriteContext& context) {
  std::optional<Layer> layer = as_pointwise(call);
  if (!layer) return std::nullopt;
  const auto peel = [&](Op op) -> Value {
    const auto step = with_constant(context.producer(layer->input), op);
    if (!step || step->constant.constant()->count() != 1 || context.uses(layer->input) != 1) return {};
    if (step->operand.rank() != layer->rank) return {};
    layer->input = step->operand;
    return reshape(step->constant, {});
  };
  const Value shift = peel(Op::add);
  const Value scale = peel(Op::multiply);
  // A shift alone may be there to centre the data, and moving it would cost digits for little gain.
  if (!scale || layer->fits_16_bits() || !layer->may_merge()) return std::nullopt;
  const double gain = std::abs(scale.constant()->real_at(0));
  // An input that a growing scale takes to infinity would stay finite.
  if (gain > 1 || (shift && std::abs(shift.constant()->real_at(0)) > 16 * gain)) return std::nullopt;
  if (shift) layer->bias = pointwise_of_constant(shift, layer->weights);
  const Value plain = std::exchange(layer->weights, layer->weights * scale);
  return keeps_range(plain, layer->weights) && (!shift || is_finite_constant(layer->bias))
             ? std::optional(layer->emit())
             : std::nullopt;
}

std::optional<Value> join_pointwise(const Call& call, const RewriteContext& context) {
  std::optional<Layer> second = as_pointwise(call);
  const std::optional<Layer> first = second ? layer_behind(second->input, context) : std::nullopt;
  if (!first || !first->is_pointwise()) return std::nullopt;
  const Expr& inputs = first->weights.shape()[1];
  const Expr& middle = first->outputs();
  const Expr outputs = second->outputs();
  constexpr std::int64_t most_folded_products = 1 << 26;
  if (!provably(inputs * outputs < middle * (inputs + outputs) && inputs * middle * outputs <= most_folded_products)) {
    return std::nullopt;
  }
  if (!first->may_merge() || !second->may_merge()) return std::nullopt;
  const Value later = reshape(second->weights, {outputs, middle});
  const Value earlier = reshape(first->weights, {middle, inputs});
  // One layer gives infinity for an infinite input. Two do so too if all weights are positive, and NaN if signs mix.
  second->spoils_infinities = !is_positive(later) || !is_positive(earlier);
  if (second->spoils_infinities && !mixes_signs(later, earlier)) return std::nullopt;
  if (first->bias) second->bias = pointwise_of_constant(first->bias, second->weights);
  second->weights = reshape(matmul(later, earlier), with(first->weights.shape(), 0, outputs));
  second->input = first->input;
  if (!is_finite_constant(second->weights) || (second->bias && !is_finite_constant(second->bias))) return std::nullopt;
  // A filter that has shrunk this far may have lost weights that matter among the denormals.
  const auto has_shrunk = [](const Filter& filter) { return !filter.reaches(0x1p-80); };
  return std::ranges::none_of(second->filters(), has_shrunk) ? std::optional(second->emit()) : std::nullopt;
}

std::optional<Value> pool_before_pointwise(const Call& call, const RewriteContext& context) {
  const auto pool = match<Reduce>(&call);
  if (!pool || pool->combiner != Combiner::sum) return std::nullopt;
  const Value pooled(call.args[0]);
  const std::optional<Layer> layer = layer_behind(pooled, context, true);
  if (!layer || layer->bias || !layer->is_pointwise() || pool->axes != axis_range(2, pooled.rank()))
    return std::nullopt;
  // The inputs' total must not overflow where that of their products would not. Large weights would magnify what the
  // smallest inputs lose by that.
  constexpr double headroom = 0x1p20;
  const auto is_small = [](float weight) { return std::abs(weight) <= 16; };
  if (!layer->may_merge() || !std::ranges::all_of(layer->weights.constant()->elements<float>(), is_small))
    return std::nullopt;
  return pointwise(emit(*pool, {layer->input * (1 / headroom)}), layer->weights) * headroom;
}

std::optional<Value> convolve_before_repeat(const Call& call, const RewriteContext& context) {
  const std::optional<Layer> layer = as_pointwise(call);
  if (!layer || context.uses(layer->input) != 1) return std::nullopt;
  const Call* joiner = context.producer(layer->input);
  const auto joined = match<Concat>(joiner);
  if (!joined || joined->axis != 1 || joiner->args.size() != 2) return std::nullopt;
  for (const std::size_t coarse : {0, 1}) {
    const Value repeated(joiner->args[coarse]);
    const Value fine(joiner->args[1 - coarse]);
    const Call* repeater = context.producer(repeated);
    const auto repeat = match<Repeat>(repeater);
    if (!repeat || repeat->factors[1] != 1) continue;
    const auto weights_for = [&](const Value& piece, bool is_first) {
      return slice(layer->weights, 1, is_first ? 0 : layer->weights.shape()[1] - piece.shape()[1], piece.shape()[1]);
    };
    const Value small = pointwise(Value(repeater->args[0]), weights_for(repeated, coarse == 0));
    const Value enlarged = emit(*repeat, {small});
    return pointwise(fine, weights_for(fine, coarse == 1)) + enlarged;
  }
  return std::nullopt;
}

}  // namespace isomorph
