#include "ops/library/sampling.h"

#include "ops/primitives/check.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/reduce.h"

namespace isomorph {
namespace {

using Filter = Sampler::Filter;
using Outside = Sampler::Outside;

/// The pixels that each point reads, as tensors of [batch, taps, points].
struct Taps {
  Value positions;  ///< Always within the image.
  Value weights;
  Value inside;
};

Value reflected(const Value& x, const Value& last, bool at_centres) {
  const double margin = at_centres ? 0 : 0.5;
  const Value period = max((last + 2 * margin) * 2.0, 1.0);
  const Value phase = apply(Op::remainder, {abs(x + margin), period});
  return min(phase, period - phase) - margin;
}

/// Keys' kernel.
Value cubic_weight(const Value& distance) {
  constexpr double a = -0.75;
  const Value near = (distance * (a + 2) - (a + 3)) * distance * distance + 1.0;
  const Value far = ((distance * a - 5 * a) * distance + 8 * a) * distance - 4 * a;
  return select(less(1.0, distance), far, near);
}

Taps taps_along(const Sampler& sampler, const Value& coordinates, const Expr& extent) {
  const Value last = dimension(coordinates.dtype(), extent - 1);
  const auto moved_inside = [&](const Value& x) {
    return min(max(sampler.outside == Outside::reflect ? reflected(x, last, sampler.mirror_at_centres) : x, 0.0), last);
  };
  Value point = unsqueeze(coordinates, {1});
  if (sampler.filter == Filter::nearest) point = apply(Op::round, {point});
  // A cubic filter moves each tap instead.
  if (sampler.outside != Outside::zero && sampler.filter != Filter::cubic) point = moved_inside(point);

  const std::int64_t count = sampler.filter == Filter::nearest ? 1 : (sampler.filter == Filter::linear ? 2 : 4);
  const Value pixels = floor(point) + unsqueeze(iota(point.dtype(), count) - (count == 4 ? 1.0 : 0.0), {1});
  const Value distance = abs(pixels - point);
  const Value positions = moved_inside(pixels);
  return {min(cast(DType::i64, positions), dimension(DType::i64, extent - 1)),
          sampler.filter == Filter::cubic ? cubic_weight(distance) : 1.0 - distance, equal(positions, pixels)};
}

/// Combines each tap of `a` with each of `b`.
Value crossed(Op op, const Value& a, const Value& b) {
  const Value all = apply(op, {unsqueeze(a, {2}), unsqueeze(b, {1})});
  const Shape& shape = all.shape();
  return reshape(all, {shape[0], shape[1] * shape[2], shape[3]});
}

}  // namespace

Value Sampler::terms(const Value& x, const std::vector<Value>& coordinates) const {
  expect_rank(x.tensor_type(), std::ssize(coordinates) + 2, std::ssize(coordinates) + 2);
  const Shape space = tail(x.shape(), 2);
  require_that(product(space) > 0, "an image without pixels is sampled");
  Taps taps = taps_along(*this, coordinates[0], space[0]);
  for (std::size_t axis = 1; axis < space.size(); ++axis) {
    const Taps next = taps_along(*this, coordinates[axis], space[axis]);
    taps = {crossed(Op::add, taps.positions * dimension(DType::i64, space[axis]), next.positions),
            crossed(Op::multiply, taps.weights, next.weights), crossed(Op::bit_and, taps.inside, next.inside)};
  }
  const Shape shape = joined({part(x.shape(), 0, 2), tail(taps.positions.shape(), 1)});
  const Expr reads = shape[2] * shape[3];
  const Value positions = broadcast_to(reshape(taps.positions, {shape[0], 1, reads}), {shape[0], shape[1], reads});
  const Value pixels = reshape(take_along(reshape(x, {shape[0], shape[1], product(space)}), positions, 2), shape);
  const Value weighted =
      filter == Filter::nearest ? pixels : cast(taps.weights.dtype(), pixels) * unsqueeze(taps.weights, {1});
  if (outside != Outside::zero) return weighted;
  return select(unsqueeze(taps.inside, {1}), weighted, Value(Tensor::zeros(weighted.dtype(), {})));
}

Value Sampler::sample(const Value& x, const std::vector<Value>& coordinates) const {
  const Value all = terms(x, coordinates);
  return squeeze(filter == Filter::nearest ? all : reduce(Combiner::sum, all, {2}), {2});
}

}  // namespace isomorph
