#include "ops/primitives/blend.h"

#include "ops/broadcast.h"
#include "ops/define.h"
#include "ops/primitives/check.h"
#include "ops/primitives/conversion.h"

namespace isomorph {
namespace {

const bool registered = define_ops<BlendPixels>();

Expr clamped(const Expr& position, const Expr& extent) {
  const Expr last = cast(DType::u32, min(extent - 1, std::numeric_limits<std::int32_t>::max()));
  return cast(DType::index, min(bitcast(DType::u32, position), last));
}

/// Over the axes of space that `pixel` does not reach yet.
Expr blend_from(Combiner combiner, const Index& pixel, const Index& at, Views operands) {
  const View& x = operands[0];
  const std::size_t axis = pixel.size();
  if (axis + 1 == x.shape().size()) return cast(operands[3].dtype(), x(joined({pixel, {at[1]}})));
  const View& positions = operands[2 * axis];
  const Expr& taps = positions.shape()[1];
  // Where a run counts the taps, there are as many as the widest point needs, and most points skip some.
  const Op choose = taps.as_integer() ? Op::select : Op::when;
  const auto term = [&](const Expr& tap) {
    const Index own = broadcast_index(with(at, 1, tap), positions.shape());
    const Expr position = positions(own);
    const Expr rest = blend_from(combiner, joined({pixel, {clamped(position, x.shape()[axis])}}), at, operands);
    const Expr unread = select(position < -1, identity(combiner, rest.dtype()), constant(rest.dtype(), 0));
    return apply(choose, {position < 0, unread, operands[(2 * axis) + 1](own) * rest});
  };
  if (is_unrolled(taps) && axis + 3 >= x.shape().size()) return combine_all(combiner, taps, term);
  const Expr tap = step_through("tap", taps);
  return fold_all(combiner, {tap}, term(tap));
}

}  // namespace

// NOLINTNEXTLINE(readability-convert-member-functions-to-static)
TensorType BlendPixels::infer(std::span<const TensorType> operands) const {
  if (operands.size() < 4 || operands.size() != 2 * operands[0].shape.size() - 2)
    bad_shape("each axis of the pixels needs positions and weights");
  expect_rank(operands[1], 1, 1);
  expect_dtype(operands[1], DType::i32);
  const TensorType& weights = operands[3];
  if (!is_float(weights.dtype) || operands[0].dtype == DType::string) bad_type("numbers are blended by floats");
  expect_rank(weights, 2);
  std::vector<Shape> shapes{with(Shape(weights.shape.size(), 1), 0, operands[1].shape[0])};
  for (std::size_t i = 2; i < operands.size(); i += 2) {
    expect_dtype(operands[i], DType::i32);
    expect_same_dtype(operands[i + 1], weights);
    expect_rank(operands[i], std::ssize(weights.shape), std::ssize(weights.shape));
    if (!same(operands[i].shape, operands[i + 1].shape)) bad_shape("each position needs one weight");
    shapes.push_back(with(operands[i].shape, 1, 1));
  }
  return {weights.dtype, with(elementwise_shape(shapes), 1, operands[0].shape.back())};
}

Expr BlendPixels::element(const Index& at, Views operands) const {
  const Shape& shape = operands[0].shape();
  const Expr image = clamped(operands[1](broadcast_index({at[0]}, operands[1].shape())), shape[0]);
  return when(product(shape) > 0, blend_from(combiner, {image}, at, operands), constant(operands[3].dtype(), 0));
}

Value blend_pixels(const Value& x, const Value& images, const std::vector<BlendTaps>& axes, Combiner combiner) {
  for (const Expr& extent : with(x.shape(), 1, 0)) {
    require_that(extent <= std::numeric_limits<std::int32_t>::max(), "an axis of size {} is too long to sample",
                 {extent});
  }
  std::vector<Value> operands{move_axis(x, 1, -1), images};
  for (const auto& [positions, weights] : axes) operands.insert(operands.end(), {positions, weights});
  return emit(BlendPixels{combiner}, operands);
}

}  // namespace isomorph
