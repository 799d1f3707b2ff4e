// ONNX Runtime's mixtures of experts, and their router.

#include "frontends/onnx/operators/microsoft_weights.h"
#include "ops/library/activations.h"
#include "ops/library/experts.h"
#include "ops/library/parts.h"
#include "ops/library/quantization.h"
#include "ops/primitives/search.h"
#include "support/integers.h"

namespace isomorph {
namespace {

enum class Activation : std::uint8_t { relu, gelu, silu, identity, relu2, swiglu, geglu };

Value square(const Value& x) { return x * x; }

/// What MoE and QMoE share.
class Mixture {
 public:
  Mixture(const OnnxNode& node, std::size_t second_weights)
      : node_(node),
        second_weights_(node.constant_shape(second_weights)),
        activation_(Activation(
            node.choice("activation_type", {"relu", "gelu", "silu", "identity", "relu2", "swiglu", "geglu"}))),
        fusion_(node.integer("swiglu_fusion", 0)),
        alpha_(node.real("activation_alpha", 1)),
        beta_(node.real("activation_beta", 0)),
        limit_(node.real("swiglu_limit", HUGE_VAL)) {
    if (node.flag("use_sparse_mixer") || node.flag("swiglu_limit_after_activation"))
      unsupported("use_sparse_mixer and swiglu_limit_after_activation are not supported");
    if (is_gated() && fusion_ != 1 && fusion_ != 2) unsupported("a gated activation needs a swiglu_fusion of 1 or 2");
    const Value x = node.input(0);
    expect_rank(x.tensor_type(), 2, 3);
    if (second_weights_.size() != 3 || second_weights_[0] < 1)
      invalid("the weights must have three axes, and an expert at least");
    experts_ = second_weights_[0];
    width_ = x.shape().back().as_integer().value_or(second_weights_[1]);
    if (width_ < 1) invalid("the input has no columns");
    const Value fitted = require_shape(x, with(x.shape(), x.rank() - 1, width_), "the input");
    rows_ = widened(reshape(fitted, {product(part(x.shape(), 0, x.rank() - 1)), width_}));
  }

  std::int64_t experts() const { return experts_; }
  std::int64_t width() const { return width_; }
  /// How many columns of the first layer make one input of the second.
  std::int64_t factor() const { return is_gated() ? 2 : 1; }

  /// The inputs of the second layer, by the count of its weights: old files state each matrix's axes the other way.
  /// Packed weights take `bits` each of their bytes.
  std::int64_t inner_width(std::int64_t bits = 8) const {
    const Expr count = product(shape_of(second_weights_)) * 8 / bits;
    const std::int64_t inner = (count / experts_ / width_).payload();
    if (inner < 1) invalid("the experts have no weights");
    return inner;
  }

  Value per_expert(std::size_t position, std::string_view what) const {
    return widened(require_shape(node_.input(position), {rows_.shape()[0], experts_}, what));
  }

  Value bias(std::size_t position, std::int64_t columns) const {
    const Value given = node_.optional_input(position);
    return given ? widened(require_shape(given, {experts_, columns}, "a bias")) : given;
  }

  /// Of equal scores the last wins, as in ONNX Runtime.
  Value choose(const Value& scores) const {
    const std::int64_t count = node_.integer("k", 1);
    if (count < 1 || count > experts_) invalid(fmt::format("k is {}, but there are {} experts", count, experts_));
    return static_cast<double>(experts_ - 1) - top_positions(reverse(scores, 1), 1, count, true);
  }

  Value mix(const Value& choices, const Value& shares, const ExpertLayer& first, const ExpertLayer& second) const {
    const Value results = through_experts(rows_, choices, experts_, [&](const Value& rows, const Expr& number) {
      return second(activate(first(rows, number)), number);
    });
    const Value mixed = reduce(Combiner::sum, results * unsqueeze(shares, {2}), {1});
    const Value x = node_.input(0);
    return cast(x.dtype(), reshape(mixed, with(x.shape(), x.rank() - 1, width_)));
  }

 private:
  bool is_gated() const { return activation_ >= Activation::swiglu; }

  Value activate(const Value& x) const {
    if (activation_ == Activation::relu) return relu(x);
    if (activation_ == Activation::relu2) return square(relu(x));
    if (activation_ == Activation::gelu) return gelu(x, true);
    if (!is_gated()) return activation_ == Activation::silu ? swish(x, 1) : x;
    const Expr half = x.shape()[1] / 2;
    const std::int64_t side = fusion_ == 1 ? 2 : 1;
    const Value pairs = reshape(x, with({x.shape()[0], half, half}, side, 2));
    const Value gates = entry(pairs, side, 0);
    const Value gated = entry(pairs, side, 1);
    if (activation_ == Activation::geglu) return gelu(gates, true) * gated;
    const Value opened = swish(min(gates, limit_), alpha_);
    return opened * (max(min(gated, limit_), -limit_) + beta_);
  }

  const OnnxNode& node_;
  Extents second_weights_;
  Activation activation_;
  std::int64_t fusion_;
  double alpha_;
  double beta_;
  double limit_;
  std::int64_t experts_ = 0;
  std::int64_t width_ = 0;
  Value rows_;
};

/// The softmax of the `scores`, over all experts or, if it `normalizes`, over the chosen ones.
Value shares_of(const Value& scores, const Value& choices, bool normalizes) {
  return normalizes ? softmax(take_along(scores, choices, 1), {1}) : take_along(softmax(scores, {1}), choices, 1);
}

void refuse_inputs(const OnnxNode& node, std::initializer_list<std::size_t> positions, std::string_view what) {
  for (const std::size_t position : positions) {
    if (node.optional_input(position)) unsupported(fmt::format("{} are not supported", what));
  }
}

Value import_moe(const OnnxNode& node) {
  refuse_inputs(node, {6, 7}, "the weights of fc3");
  const Mixture mixture(node, 4);
  const std::int64_t inner = mixture.inner_width();
  const auto layer = [&](std::size_t position, std::int64_t columns, std::int64_t depth) {
    return ExpertLayer{widened(shaped(node.input(position), {mixture.experts(), columns, depth}, "the weights")),
                       mixture.bias(position + 1, columns)};
  };
  const Value scores = mixture.per_expert(1, "router_probs");
  const Value choices = mixture.choose(scores);
  const Value shares = shares_of(scores, choices, node.flag("normalize_routing_weights"));
  const ExpertLayer first = layer(2, inner * mixture.factor(), mixture.width());
  return mixture.mix(choices, shares, first, layer(4, mixture.width(), inner));
}

std::int64_t bits_of_layer(const OnnxNode& node, std::string_view attribute) {
  const std::int64_t bits = node.integer(attribute, node.integer("expert_weight_bits", 4));
  if ((bits < 2 || bits > 4) && bits != 8) unsupported(fmt::format("the weights have {} bits, not 2, 3, 4 or 8", bits));
  return bits;
}

/// Gives each code of 3 bits in the last axis of `bytes` half a byte.
Value in_nibbles(const Value& bytes) {
  const std::int64_t last = bytes.rank() - 1;
  const Expr runs = bytes.shape().back() / 3;
  const Value triples = reshape(bytes, joined({with(bytes.shape(), last, runs), {3}}));
  const auto shifted = [](Op op, const Value& x, int count) { return apply(op, {x, scalar(DType::u8, count)}); };
  Values pairs;
  for (const int first : {0, 6, 12, 18}) {
    Value pair = shifted(Op::shift_right, slice(triples, last + 1, first / 8, 1), first % 8);
    if (first % 8 > 2)
      pair = pair | shifted(Op::shift_left, slice(triples, last + 1, (first / 8) + 1, 1), 8 - (first % 8));
    const Value low = pair & scalar(DType::u8, 0b111);
    pairs.push_back(low | shifted(Op::shift_left, pair & scalar(DType::u8, 0b111000), 1));
  }
  return reshape(concat(pairs, last + 1), with(bytes.shape(), last, runs * 4));
}

/// The codes are the input at `position`, and the scales and the bias follow. A column's last block may be short.
ExpertLayer packed_layer(const OnnxNode& node, const Mixture& mixture, std::size_t position, const Value& zeros,
                         std::int64_t bits, std::int64_t columns, std::int64_t depth) {
  const std::int64_t experts = mixture.experts();
  const Extents scales = node.constant_shape(position + 1);
  const bool has_blocks = scales.size() == 3;
  const std::int64_t blocks = has_blocks ? scales[2] : 1;
  const std::int64_t stated = has_blocks ? node.integer("block_size", 0) : 0;
  const std::int64_t block = std::min(stated > 0 ? stated : depth / std::max<std::int64_t>(blocks, 1), depth);
  const bool is_even = stated > 0 || block * blocks == depth;
  if (block < 1 || !is_even || blocks != ceil_div(depth, block) || block * bits % 8 != 0 || depth * bits % 8 != 0)
    invalid(fmt::format("{} scales for each column do not fit block_size and {} weights", blocks, depth));
  if (bits == 3 && zeros) unsupported("weights of 3 bits cannot have zero points");
  expect_dtype(node.input(position).tensor_type(), DType::u8);
  const Shape shape{Expr(experts) * columns, blocks};
  const Value centres = packed_zeros(zeros, has_blocks ? shape : Shape{experts, columns}, bits);
  const Value given = shaped(node.input(position), {shape[0], depth * bits / 8}, "the weights");
  const std::int64_t held_bits = bits == 3 ? 4 : bits;
  const std::int64_t block_bytes = block * held_bits / 8;
  const Value codes = with_extent(bits == 3 ? in_nibbles(given) : given, 1, blocks * block_bytes);
  const bool may_round = node.integer("accuracy_level", 0) == 4 && bits != 3;
  return {.bias = mixture.bias(position + 2, columns),
          .packed = {reshape(codes, joined({shape, {block_bytes}})), zeros ? reshape(centres, shape) : centres,
                     shaped(checked_scale(node.input(position + 1)), shape, "the scales")},
          .experts = experts,
          .bits = held_bits,
          .rounds_rows = stated > 0 && (may_round || bits == 8) && block <= 1 << 15};
}

Value import_qmoe(const OnnxNode& node) {
  node.choice("quant_type", {"int"});
  if (node.integer("weights_prepacked", -1) > 0) unsupported("the weights are packed for a GPU");
  refuse_inputs(node, {8, 9, 10, 13}, "the weights of fc3");
  refuse_inputs(node, {15, 16, 17, 18, 19, 20}, "global scales and those of activations");
  for (const char* name : {"fc3_expert_weight_bits", "block_size"}) node.ignore(name);
  const Mixture mixture(node, 5);
  const std::int64_t second_bits = bits_of_layer(node, "fc2_expert_weight_bits");
  const std::int64_t inner = mixture.inner_width(second_bits);
  const ExpertLayer first =
      packed_layer(node, mixture, 2, node.optional_input(11), bits_of_layer(node, "fc1_expert_weight_bits"),
                   inner * mixture.factor(), mixture.width());
  const ExpertLayer second =
      packed_layer(node, mixture, 5, node.optional_input(12), second_bits, mixture.width(), inner);

  const Value scores = mixture.per_expert(1, "router_probs");
  const Value choices = mixture.choose(scores);
  const bool normalizes = node.flag("normalize_routing_weights");
  // But for 3 bits, ONNX Runtime normalises these whatever the attribute says.
  if (!node.optional_input(14))
    return mixture.mix(choices, shares_of(scores, choices, normalizes || second_bits != 3), first, second);
  Value shares = take_along(mixture.per_expert(14, "router_weights"), choices, 1);
  if (normalizes) {
    const Value total = reduce(Combiner::sum, shares, {1});
    shares = shares * select(equal(total, 0), total, 1 / total);
  }
  return mixture.mix(choices, shares, first, second);
}

Outputs import_router(const OnnxNode& node) {
  const Value x = node.input(0);
  expect_rank(x.tensor_type(), 1);
  Value logits = widened(reshape(x, {product(part(x.shape(), 0, x.rank() - 1)), x.shape().back()}));
  if (const Value projection = node.optional_input(2)) logits = matmul(logits, transpose(widened(projection), {1, 0}));
  const Value weights = sigmoid(logits);
  const Value scores = plus_bias(weights, node.input(1), 1);
  const Value is_chosen = best_in_groups(scores, node.integer("top_k"), node.integer("n_group", 1),
                                         node.integer("topk_group", 1), node.integer("group_topk", 2));
  const Value sentinel = scalar(weights.dtype(), node.real("router_sentinel", -10000));
  return {cast(x.dtype(), select(is_chosen, log(max(weights, 1e-20)), sentinel)), scores, weights};
}

void import_experts(OnnxTable& onnx) {
  onnx.add("MoE", Since{1}, import_moe,
           "The weights have fixed sizes. Not `fc3`, `use_sparse_mixer` or `swiglu_limit_after_activation`, which ONNX "
           "Runtime has only on GPUs.");
  onnx.add(
      "QMoE", Since{1}, import_qmoe,
      "As MoE, with integers of 2, 3, 4 or 8 bits that are not packed for a GPU. As in ONNX Runtime, 3 bits take no "
      "zero points, and with other widths the chosen experts' shares add up to 1 unless there are `router_weights`.");
  onnx.add("MoEGroupRouter", Since{1}, import_router);
}

const bool registered = register_onnx(import_experts, "com.microsoft");

}  // namespace
}  // namespace isomorph
