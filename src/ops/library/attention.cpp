#include "ops/library/attention.h"

#include <cmath>

#include "ops/broadcast.h"
#include "ops/primitives/check.h"
#include "ops/primitives/contraction.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/movement.h"

namespace isomorph {

namespace {

Value scale_for(const Value& queries, std::optional<double> scale) {
  expect_rank(queries.tensor_type(), 4, 4);
  return scale ? scalar(DType::f64, *scale) : 1.0 / sqrt(dimension(DType::f64, queries.shape()[3]));
}

}  // namespace

Value split_heads(const Value& x, std::int64_t heads) {
  expect_rank(x.tensor_type(), 3, 3);
  if (heads < 1) bad_shape("the number of heads must be positive");
  const Shape& shape = x.shape();
  return move_axis(reshape(x, {shape[0], shape[1], heads, shape[2] / heads}), 2, 1);
}

Value merge_heads(const Value& x) {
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
    return grouped_matmul(queries, move_axis(keys, 2, 3)) * cast(queries.dtype(), factor);
  }
  // The bare product could overflow a narrow type, so each side takes half of the scale first.
  const Value root = cast(queries.dtype(), sqrt(factor));
  return grouped_matmul(queries * root, move_axis(keys * root, 2, 3));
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

Value rotate_pairs(const Value& x, const Value& cosines, const Value& sines, bool interleaved) {
  const std::int64_t last = x.rank() - 1;
  const Expr& pairs = cosines.shape().back();
  const Value turned = slice(x, last, 0, pairs * 2);
  const std::int64_t side = interleaved ? last + 1 : last;
  const Value paired =
      reshape(turned, joined({part(x.shape(), 0, last), interleaved ? Shape{pairs, 2} : Shape{2, pairs}}));
  const Value a = squeeze(slice(paired, side, 0, 1), {side});
  const Value b = squeeze(slice(paired, side, 1, 1), {side});
  const Value result =
      concat({unsqueeze(a * cosines - b * sines, {side}), unsqueeze(a * sines + b * cosines, {side})}, side);
  return concat({reshape(result, turned.shape()), slice(x, last, pairs * 2, x.shape()[last] - pairs * 2)}, last);
}

}  // namespace isomorph
