#include "ops/primitives/blend.h"

#include "ops/broadcast.h"
#include "ops/define.h"
#include "ops/primitives/check.h"
#include "ops/primitives/conversion.h"
#include "ops/primitives/reduce.h"

namespace isomorph {
namespace {

/// The operands are the pixels, the images, and then the positions and the weights of each axis. Positions are
/// clamped, not checked, so that a vector of them needs no mask.
struct BlendPixels {
  static constexpr std::string_view name = "blend_pixels";
  static constexpr Access access = Access::window;

  TensorType infer(std::span<const TensorType> operands) const {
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
    return {weights.dtype, with(elementwise_shape(shapes), 1, operands[0].shape[1])};
  }

  Expr element(const Index& at, Views operands) const {
    const Shape& shape = operands[0].shape();
    const Expr image = clamped(operands[1](broadcast_index({at[0]}, operands[1].shape())), shape[0]);
    return when(product(shape) > 0, sum_from({image, at[1]}, at, operands), constant(operands[3].dtype(), 0));
  }

  static Expr clamped(const Expr& position, const Expr& extent) {
    const Expr last = cast(DType::u32, min(extent - 1, std::numeric_limits<std::int32_t>::max()));
    return cast(DType::index, min(bitcast(DType::u32, position), last));
  }

  /// Over the axes that `pixel` does not reach yet.
  static Expr sum_from(const Index& pixel, const Index& at, Views operands) {
    const View& x = operands[0];
    const std::size_t axis = pixel.size();
    if (axis == x.shape().size()) return cast(operands[3].dtype(), x(pixel));
    const View& positions = operands[(2 * axis) - 2];
    const auto term = [&](const Expr& tap) {
      const Index own = broadcast_index(with(at, 1, tap), positions.shape());
      const Expr position = positions(own);
      const Expr rest = sum_from(joined({pixel, {clamped(position, x.shape()[axis])}}), at, operands);
      return select(position < 0, constant(rest.dtype(), 0), operands[(2 * axis) - 1](own) * rest);
    };
    constexpr std::int64_t most_unrolled = 4;
    const std::int64_t taps = positions.shape()[1].as_integer().value_or(0);
    if (taps < 1 || taps > most_unrolled || axis + 2 < x.shape().size()) {
      const Expr tap = step_through("tap", positions.shape()[1]);
      return fold_all(Combiner::sum, {tap}, term(tap));
    }
    Expr sum = term(0);
    for (std::int64_t tap = 1; tap < taps; ++tap) sum = sum + term(tap);
    return sum;
  }
};

const bool registered = define_ops<BlendPixels>();

}  // namespace

Value blend_pixels(const Value& x, const Value& images, const std::vector<BlendTaps>& axes) {
  for (const Expr& extent : with(x.shape(), 1, 0)) {
    require_that(extent <= std::numeric_limits<std::int32_t>::max(), "an axis of size {} is too long to sample",
                 {extent});
  }
  std::vector<Value> operands{x, images};
  for (const auto& [positions, weights] : axes) operands.insert(operands.end(), {positions, weights});
  return emit(BlendPixels{}, operands);
}

}  // namespace isomorph
