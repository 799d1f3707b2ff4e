#include "ops/library/attention.h"

#include "ops/library/activations.h"
#include "ops/library/indexing.h"
#include "ops/library/parts.h"
#include "ops/primitives/state_scan.h"

namespace isomorph {
namespace {

Value scale_for(const Value& queries, std::optional<double> scale) {
  expect_rank(queries.tensor_type(), 4, 4);
  return scale ? scalar(DType::f64, *scale) : 1.0 / sqrt(dimension(DType::f64, queries.shape()[3]));
}

/// With the keys that each query may see for their positions alone.
AttentionParts restricted(const Value& queries, const Value& keys, const Value& values,
                          const AttentionOptions& options) {
  for (const Value& x : {queries, keys, values}) expect_rank(x.tensor_type(), 4, 4);
  expect_count(options.window.size(), 2, "sides of the window");
  AttentionParts parts{.queries = queries, .keys = keys, .values = values, .blind = Blind::masked};
  const Shape& shape = queries.shape();
  const auto limit_to = [&](const Value& limit) { parts.limit = parts.limit ? min(parts.limit, limit) : limit; };
  Value first = dimension(DType::i64, options.past.value_or(0));
  if (options.lengths) {
    limit_to(reshape(checked_below(options.lengths, keys.shape()[2] + 1), {shape[0], 1, 1, 1}));
    first = parts.limit - dimension(DType::i64, shape[2]);
  }
  const Value rows = first + unsqueeze(iota(DType::i64, shape[2]), {1});
  const auto reach = [](std::int64_t size) {
    if (size < -1) bad_argument("a window's size must be -1 or more");
    return size < 0 ? Value() : dimension(DType::i64, std::min<std::int64_t>(size, Attention::no_limit));
  };
  if (const Value before = reach(options.window[0])) parts.first = rows - before;
  if (const Value after = reach(options.window[1])) limit_to(rows + after + 1);
  if (options.causal) limit_to(rows + 1);
  return parts;
}

}  // namespace

Value split_heads(const Value& x, std::int64_t heads) {
  expect_rank(x.tensor_type(), 3, 3);
  if (heads < 1) bad_shape("the number of heads must be positive");
  const Shape& shape = x.shape();
  return move_axis(reshape(x, {shape[0], shape[1], heads, shape[2] / heads}), 2, 1);
}

Value merge_heads(const Value& x) {
  expect_rank(x.tensor_type(), 4, 4);
  const Shape& shape = x.shape();
  return reshape(move_axis(x, 1, 2), {shape[0], shape[2], shape[1] * shape[3]});
}

Value grouped_matmul(const Value& x, const Value& shared) {
  expect_rank(x.tensor_type(), 4, 4);
  expect_rank(shared.tensor_type(), 4, 4);
  const Shape& shape = x.shape();
  const Expr& groups = shared.shape()[1];
  require_even_groups(shape[1], groups);
  const Expr each = shape[1].same_as(groups) ? 1 : shape[1] / max(groups, 1);
  const Value stacked = reshape(x, {shape[0], groups, each * shape[2], shape[3]});
  const Value right = require_shape(shared, with(shared.shape(), 0, shape[0]), "the keys or values");
  return reshape(matmul(stacked, right), with(shape, 3, shared.shape()[3]));
}

Value attention_scores(const Value& queries, const Value& keys, std::optional<double> scale) {
  const Value factor = scale_for(queries, scale);
  if (accumulator_of(queries.dtype()) == queries.dtype()) {
    return apply(Op::multiply, {grouped_matmul(queries, move_axis(keys, 2, 3)), cast(queries.dtype(), factor)});
  }
  // The bare product could overflow a narrow type, so each side takes half of the scale first.
  const Value root = cast(queries.dtype(), sqrt(factor));
  const Value scaled = queries * root;
  return grouped_matmul(scaled, move_axis(keys * root, 2, 3));
}

void scale_scores(AttentionParts& parts, std::optional<double> scale) {
  parts.steps.push_back({Op::multiply, {{}, cast(DType::f32, scale_for(parts.queries, scale))}});
}

void cap_scores(AttentionParts& parts, double cap) {
  if (cap <= 0) return;
  const Value bound = scalar(DType::f32, cap);
  parts.steps.insert(parts.steps.end(),
                     {{Op::divide, {{}, bound}}, {Op::tanh, {Value()}}, {Op::multiply, {{}, bound}}});
}

Value mask_as_bias(const Value& mask, DType dtype) {
  if (!mask) return {};
  expect_rank(mask.tensor_type(), 0, 4);
  const Value bias =
      mask.dtype() == DType::boolean ? select(mask, scalar(dtype, 0), scalar(dtype, -HUGE_VAL)) : cast(dtype, mask);
  return bias.rank() == 0 ? reshape(bias, {1}) : bias;
}

Value dot_product_attention(const Value& queries, const Value& keys, const Value& values,
                            const AttentionOptions& options) {
  const DType dtype = queries.dtype();
  if (dtype != DType::f32 || values.dtype() != dtype || options.precision.value_or(dtype) != dtype) {
    return attention_stages(queries, keys, values, options)[0];
  }
  const Value bias = mask_as_bias(options.mask, dtype);
  AttentionParts parts = restricted(queries, keys, values, options);
  scale_scores(parts, options.scale);
  cap_scores(parts, options.cap);
  if (bias) parts.steps.push_back({Op::add, {{}, bias}});
  return attend(parts);
}

std::array<Value, 5> attention_stages(const Value& queries, const Value& keys, const Value& values,
                                      const AttentionOptions& options) {
  Value bias = mask_as_bias(options.mask, queries.dtype());
  const AttentionParts parts = restricted(queries, keys, values, options);
  const Value scores = attention_scores(queries, keys, options.scale);
  const Value capped = options.cap > 0 ? tanh(scores / options.cap) * options.cap : scores;
  const Value key = iota(DType::i64, scores.shape()[3]);
  const auto hide_unless = [&](const Value& visible) {
    bias = select(visible, bias ? bias : scalar(scores.dtype(), 0), scalar(scores.dtype(), -HUGE_VAL));
  };
  if (parts.first) hide_unless(less_equal(parts.first, key));
  if (parts.limit) hide_unless(less(key, parts.limit));
  const Value biased = bias ? require_shape(capped + bias, scores.shape(), "the masked scores") : capped;
  Value weights = cast(values.dtype(), softmax(cast(options.precision.value_or(scores.dtype()), biased), {3}));
  if (bias) {
    const Value blind = equal(reduce(Combiner::max, bias, {bias.rank() - 1}), -HUGE_VAL);
    weights = select(blind, scalar(weights.dtype(), 0), weights);
  }
  return {grouped_matmul(weights, values), scores, capped, biased, weights};
}

std::array<Value, 3> linear_attention(const Value& queries, const Value& keys, const Value& values, const Value& past,
                                      const Value& decay, const Value& rates, const Shape& heads,
                                      std::optional<double> scale, bool keeps_states) {
  expect_count(heads.size(), 3, "numbers of heads");
  expect_rank(queries.tensor_type(), 3, 3);
  const Shape tokens = part(queries.shape(), 0, 2);
  const auto by_head = [&](const Value& x, const Expr& count) {
    expect_rank(x.tensor_type(), 3, 3);
    const Expr& width = x.shape()[2];
    require_that(count > 0 && width % count == 0, "{} columns do not split into {} heads", {width, count});
    const Expr whole = max(count, 1);
    return reshape(require_shape(x, joined({tokens, {width}}), "an input"), {product(tokens), whole, width / whole});
  };
  const Value sequences = iota(DType::i64, tokens[0] + 1);
  const ScanResults results = scan_states({.queries = by_head(queries, heads[0]),
                                           .keys = by_head(keys, heads[1]),
                                           .values = by_head(values, heads[2]),
                                           .decay = decay ? by_head(decay, heads[2]) : decay,
                                           .rates = rates ? move_axis(by_head(rates, 1), 2, 1) : rates,
                                           .past = past,
                                           .bounds = sequences * dimension(DType::i64, tokens[1]),
                                           .keeps_states = keeps_states},
                                          scale);
  const Value output = reshape(results.outputs, joined({tokens, {product(tail(results.outputs.shape(), 1))}}));
  const DType held = (past ? past : queries).dtype();
  return {
      cast(queries.dtype(), output), cast(held, results.present),
      keeps_states ? cast(held, reshape(results.states, joined({tokens, tail(results.states.shape(), 1)}))) : Value()};
}

Value rotate_pairs(const Value& x, const Value& cosines, const Value& sines, bool interleaved) {
  expect_rank(cosines.tensor_type(), 1, x.rank());
  const std::int64_t last = x.rank() - 1;
  const Expr& pairs = cosines.shape().back();
  const Value turned = slice(x, last, 0, pairs * 2);
  const std::int64_t side = interleaved ? last + 1 : last;
  const Value paired =
      reshape(turned, joined({part(x.shape(), 0, last), interleaved ? Shape{pairs, 2} : Shape{2, pairs}}));
  const Value a = squeeze(slice(paired, side, 0, 1), {side});
  const Value b = squeeze(slice(paired, side, 1, 1), {side});
  const Value first = unsqueeze(apply(Op::subtract, {a * cosines, b * sines}), {side});
  const Value result = concat({first, unsqueeze(apply(Op::add, {a * sines, b * cosines}), {side})}, side);
  return concat({reshape(result, turned.shape()), slice(x, last, pairs * 2, x.shape()[last] - pairs * 2)}, last);
}

Value rotate_at(const Value& x, const Value& positions, const Value& cosines, const Value& sines, bool interleaved) {
  const auto angles = [&](const Value& table) {
    expect_rank(table.tensor_type(), 2, 2);
    return unsqueeze(cast(x.dtype(), take_rows(table, positions)), {1});
  };
  const Value turned_cosines = angles(cosines);
  return require_shape(rotate_pairs(x, turned_cosines, angles(sines), interleaved), x.shape(), "the rotated tensor");
}

}  // namespace isomorph
