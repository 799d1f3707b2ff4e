#include "optimise/quantization.h"

#include <algorithm>

#include "eval/operators.h"
#include "language/blocks.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/pick.h"
#include "ops/primitives/quantized.h"
#include "ops/primitives/window.h"
#include "optimise/passes.h"

namespace isomorph {
namespace {

/// How far back a rule looks along elementwise calls.
constexpr int farthest = 6;

bool dequantizes(const Call& call) { return match<Dequantize>(&call) || match<DequantizeBlocks>(&call); }

std::optional<Quantized> codes_behind(const Value& x, const RewriteContext& context) {
  const Call* call = context.producer(x);
  if (!match<Dequantize>(call)) return std::nullopt;
  return Quantized{Value(call->args[0]), Value(call->args[2]), Value(call->args[1])};
}

bool is_single(const Value& x) { return product(x.shape()).is(1); }
bool is_per_tensor(const Quantized& x) { return is_single(x.scale) && is_single(x.zero); }

Value with_rank(const Value& x, std::int64_t rank) {
  return reshape(x, joined({Shape(rank - x.rank(), 1), x.shape()}));
}

bool varies_only_along(const Quantized& x, std::int64_t axis) {
  return std::ranges::all_of(std::array{x.scale, x.zero}, [&](const Value& parameter) {
    return product(with(joined({Shape(x.codes.rank() - parameter.rank(), 1), parameter.shape()}), axis, 1)).is(1);
  });
}

/// Moves the codes, and dequantises afterwards.
std::optional<Value> move_codes(const Call& call, const RewriteContext& context) {
  auto x = call.args.empty() ? std::nullopt : codes_behind(Value(call.args[0]), context);
  if (!x || !call.op()->element) return std::nullopt;
  if (const auto swap = match<Transpose>(&call); swap && !is_per_tensor(*x)) {
    for (Value* part : {&x->codes, &x->zero, &x->scale})
      *part = transpose(with_rank(*part, x->codes.rank()), swap->axes);
    return dequantize(*x);
  }
  if (!is_per_tensor(*x)) return std::nullopt;

  std::vector<Value> operands(call.args.begin(), call.args.end());
  operands[0] = x->codes;
  if (const auto pool = match<Pool>(&call)) {
    if (pool->combiner != Combiner::max || !(number_in(x->scale) > 0)) return std::nullopt;
    // A window that is all padding has a maximum that no code stands for.
    for (std::size_t i = 0; i < pool->taps.size(); ++i) {
      const Expr last = (pool->space[i] - 1) * pool->strides[i] - pool->pads[i];
      if (pool->dilations[i] != 1 || !provably(pool->pads[i] < pool->taps[i])) return std::nullopt;
      if (provably(last >= x->codes.shape()[i + 2])) return std::nullopt;
    }
  } else if (call.op() == op_of<Pad>()) {
    if (number_in(operands[1]) != 0) return std::nullopt;
    operands[1] = reshape(x->zero, {});
  } else if (call.op()->access != Access::view && call.op() != op_of<Take>() && call.op() != op_of<Pick>()) {
    return std::nullopt;
  }
  const Value moved = Builder::current().call(call.op(), operands, call.attrs);
  return dequantize({moved, reshape(x->zero, {}), reshape(x->scale, {})});
}

std::optional<Value> contract_codes(const Call& call, const RewriteContext& context) {
  constexpr std::int64_t deepest = 1 << 15;  // Of sums that cannot overflow.
  const auto conv = match<Conv>(&call);
  if (!conv && !match<MatMul>(&call)) return std::nullopt;
  const auto left = codes_behind(Value(call.args[0]), context);
  const auto right = codes_behind(Value(call.args[1]), context);
  if (!left || !right || !is_per_tensor(*left) || !suit_integer_kernels(*left, *right)) return std::nullopt;
  const Shape& shape = right->codes.shape();
  const Expr depth = conv ? product(tail(shape, 1)) : shape.end()[-2];
  if (!varies_only_along(*right, conv ? 0 : right->codes.rank() - 1) || !provably(depth <= deepest))
    return std::nullopt;
  const Value sums = conv ? integer_conv(*conv, *left, *right) : integer_matmul(*left, *right);
  const Value per_output = reshape(right->scale, {product(right->scale.shape())});
  const Value scales = along_axis(per_output * reshape(left->scale, {}), conv ? 1 : sums.rank() - 1, sums.rank());
  return cast(DType::f32, sums) * scales;
}

/// Turns `steps * factor`, which is about to be quantised, into a formula that has the factor built in.
class Requantizer {
 public:
  explicit Requantizer(const RewriteContext& context) : context_(context) {}

  /// Whether `x` is computed from codes, and so is no more exact than a step.
  bool comes_from_codes(const Value& x, int depth = farthest) const {
    const Call* call = context_.producer(x);
    if (call == nullptr || call->op() == nullptr || depth == 0) return false;
    if (match<Dequantize>(call) || (call->args.size() == 3 && (match<Conv>(call) || match<MatMul>(call)))) return true;
    return (call->op()->access == Access::elementwise || match<Concat>(call)) &&
           std::ranges::any_of(call->args, [&](const Term& arg) { return comes_from_codes(Value(arg), depth - 1); });
  }

  /// The codes of x / scale.
  Value codes_of(const Value& x, double scale, const Value& zero, int depth = farthest) const {
    const auto source = codes_behind(x, context_);
    if (source && source->codes.dtype() == zero.dtype() && number_in(source->scale) == scale &&
        number_in(source->zero) == number_in(zero)) {
      return source->codes;
    }
    const Call* call = context_.producer(x);
    if (const auto joiner = match<Concat>(call); joiner && depth > 0) {
      std::vector<Value> pieces(call->args.begin(), call->args.end());
      for (Value& piece : pieces) piece = codes_of(piece, scale, zero, depth - 1);
      return emit(*joiner, pieces);
    }
    if (const Value entries = tabulate(x, scale, zero, context_)) return entries;
    const bool divides = !comes_from_codes(x);
    return quantize(zero.dtype(), divides ? x / scale : divided(x, scale, farthest), zero);
  }

 private:
  bool is_op(const Call* call, Op op) const { return call != nullptr && call->op() == elementwise_op(op); }
  bool is_homogeneous(const Call* call) const {
    return std::ranges::any_of(std::array{Op::add, Op::subtract, Op::min, Op::max},
                               [&](Op op) { return is_op(call, op); });
  }

  /// Whether dividing `x` costs nothing.
  bool absorbs(const Value& x, int depth) const {
    if (x.constant() != nullptr) return true;
    const Call* call = context_.producer(x);
    if (match<Dequantize>(call)) return call->args[1].as<Constant>() != nullptr;
    if (depth == 0 || context_.uses(x) != 1) return false;
    const auto absorbs_it = [&](const Term& arg) { return absorbs(Value(arg), depth - 1); };
    if (is_op(call, Op::multiply)) return std::ranges::any_of(call->args, absorbs_it);
    return is_homogeneous(call) && std::ranges::all_of(call->args, absorbs_it);
  }

  Value divided(const Value& x, double scale, int depth) const {
    if (x.constant() != nullptr) return x / scale;
    if (!absorbs(x, depth)) return x * (1 / scale);
    if (auto source = codes_behind(x, context_)) {
      source->scale = source->scale / scale;
      return dequantize(*source);
    }
    const Call call = *context_.producer(x);
    Value a(call.args[0]);
    Value b(call.args[1]);
    const bool takes_second = absorbs(b, depth - 1);
    if (is_homogeneous(&call) || !takes_second) a = divided(a, scale, depth - 1);
    if (takes_second) b = divided(b, scale, depth - 1);
    return Builder::current().call(call.op(), {a, b});
  }

  const RewriteContext& context_;
};

std::optional<Value> requantize(const Call& call, const RewriteContext& context) {
  const Call* divider = match<Quantize>(&call) ? context.producer(Value(call.args[0])) : nullptr;
  if (divider == nullptr || divider->op() != elementwise_op(Op::divide)) return std::nullopt;
  const Value x(divider->args[0]);
  const Value zero(call.args[1]);
  const double scale = number_in(Value(divider->args[1])).value_or(0);
  const Requantizer requantizer(context);
  const bool is_tame = scale > 0x1p-60 && scale < 0x1p60 && x.rank() == Value(call.args[0]).rank();
  if (!is_tame || zero.rank() != 0 || !number_in(zero) || !requantizer.comes_from_codes(x)) return std::nullopt;
  return may_rewrite<"requantize">() ? std::optional(requantizer.codes_of(x, scale, zero)) : std::nullopt;
}

/// Weights that no kernel reads as codes become floats, unless they are large.
std::optional<Value> expand_weights(const Call& call, const RewriteContext& /*context*/) {
  constexpr std::int64_t most_weights = 1 << 22;
  if (!dequantizes(call) || !has_only_constants(call)) return std::nullopt;
  std::vector<Object> operands;
  for (const Term& arg : call.args) operands.emplace_back(arg.as<Constant>()->tensor);
  if (operands[0].tensor().count() > most_weights) return std::nullopt;
  return Value(run_primitive(*call.op(), call.attrs, operands).tensor());
}

}  // namespace

Term expand_quantized_weights(const Term& module) {
  return any_call(module, dequantizes) ? rewrite(module, logged<"expand-weights", expand_weights>) : module;
}

Term keep_quantized(const Term& module) {
  if (!any_call(module, dequantizes)) return module;
  const Term integral =
      rewrite_with(module, {logged<"move-codes", move_codes>, logged<"contract-codes", contract_codes>,
                            logged<"multiply-packed", multiply_packed>, requantize});
  return merge_common_subexpressions(expand_quantized_weights(integral));
}

}  // namespace isomorph
