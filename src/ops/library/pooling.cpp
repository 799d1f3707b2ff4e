#include <ranges>

#include "ops/library/maths.h"
#include "ops/library/parts.h"
#include "ops/library/windows.h"
#include "ops/primitives/accumulate.h"

namespace isomorph {
namespace {

Shape space_of(const Value& x) {
  expect_rank(x.tensor_type(), 3);
  return tail(x.shape(), 2);
}

struct Pooling {
  Shape space;
  Window window;
  bool rounds_up;
  Shape positions;

  Pooling(const Value& x, const WindowOptions& options, bool ceil_mode)
      : space(space_of(x)),
        window(options.over(space)),
        rounds_up(ceil_mode && options.padding == Padding::given),
        positions(window.positions(space, rounds_up ? Overhang::if_last : Overhang::if_first)) {}

  Value combine(Combiner combiner, const Value& x) const { return pool(combiner, x, window, positions); }
};

/// How many elements each window has. The padding may count, but never what sticks out of it by rounding up.
Value window_sizes(const Pooling& pooling, DType dtype, bool counts_padding) {
  Window window = pooling.window;
  Shape counted{1, 1};
  Expr all_inside = boolean(true);
  for (std::size_t axis = 0; axis < pooling.space.size(); ++axis) {
    counted.push_back(pooling.space[axis] + (counts_padding ? window.before[axis] + window.after[axis] : 0));
    if (counts_padding) window.before[axis] = 0;
    const Expr reach = (pooling.positions[axis] - 1) * window.strides[axis] + window.span(axis);
    all_inside = all_inside && window.before[axis] == 0 && reach <= counted.back();
  }
  if (provably(all_inside) || (counts_padding && !pooling.rounds_up))
    return dimension(dtype, product(shape_of(window.taps)));
  if (counts_padding && !product(shape_of(window.dilations)).is(1)) {
    fail({.code = ErrorCode::unsupported,
          .cause = "runtimes disagree on count_include_pad for a dilated window that ceil_mode adds",
          .remedy = "pad the input first, or do without one of the three"});
  }
  return pool(Combiner::sum, full(dtype, counted, 1), window, pooling.positions);
}

/// For each window, the position within its image of the first element that equals `maxima`.
Value positions_of_maxima(const Pooling& pooling, const Value& x, const Value& maxima) {
  const auto& [space, window, rounds_up, positions] = pooling;
  // Each axis of space becomes two: the window's position, and the tap.
  const std::int64_t rank = 2 + 2 * std::ssize(space);
  Value elements = x;
  Value place = scalar(DType::i64, 0);
  Value inside = scalar(DType::boolean, 1);
  Axes tap_axes;
  for (std::size_t axis = 0; axis < space.size(); ++axis) {
    const std::int64_t tap_axis = tap_axes.emplace_back(3 + 2 * axis);
    const Value starts = unsqueeze(iota(DType::i64, positions[axis]), {1}) * static_cast<double>(window.strides[axis]);
    const Value taps = iota(DType::i64, window.taps[axis]) * static_cast<double>(window.dilations[axis]);
    const Value extent = dimension(DType::i64, space[axis]);
    const Value padded = starts + taps;
    const Value wanted = padded - dimension(DType::i64, window.before[axis]);
    const Value nearest = apply(Op::min, {max(wanted, 0), extent - 1});
    const Shape placed = joined({nearest.shape(), Shape(rank - tap_axis - 1, 1)});
    elements = take(elements, nearest, tap_axis - 1);
    place = apply(Op::add, {place * extent, reshape(nearest, placed)});
    inside = inside & reshape(equal(nearest, wanted), placed);
  }
  const Value undefined = is_nan(elements);
  const Value wins = (equal(elements, unsqueeze(maxima, tap_axes)) | undefined) & inside;
  return squeeze(reduce(Combiner::min, select(wins, place, dimension(DType::i64, product(space))), tap_axes), tap_axes);
}

Value to_column_major(Value place, const Shape& space) {
  Value result = scalar(DType::i64, 0);
  for (const Expr& size : std::views::reverse(space)) {
    const Value extent = dimension(DType::i64, size);
    result = apply(Op::add, {result * extent, apply(Op::remainder, {place, extent})});
    place = place / extent;
  }
  return result;
}

}  // namespace

Value average_pool(const Value& x, const WindowOptions& options, bool ceil_mode, bool count_include_pad) {
  const Pooling pooling(x, options, ceil_mode);
  const Value sums = pooling.combine(Combiner::sum, widened(x));
  return cast(x.dtype(), sums / window_sizes(pooling, sums.dtype(), count_include_pad));
}

Value max_pool(const Value& x, const WindowOptions& options, bool ceil_mode) {
  return Pooling(x, options, ceil_mode).combine(Combiner::max, x);
}

std::array<Value, 2> max_pool_with_indices(const Value& x, const WindowOptions& options, bool ceil_mode,
                                           bool column_major) {
  const Pooling pooling(x, options, ceil_mode);
  const Value maxima = pooling.combine(Combiner::max, x);
  Value place = positions_of_maxima(pooling, x, maxima);
  if (column_major) place = to_column_major(place, pooling.space);
  const Shape images = joined({part(maxima.shape(), 0, 2), Shape(pooling.space.size(), 1)});
  const Value image = reshape(iota(DType::i64, product(images)), images);
  return {maxima, image * dimension(DType::i64, product(pooling.space)) + place};
}

Value max_unpool(const Value& x, const Value& indices, const WindowOptions& options,
                 const std::optional<Shape>& shape) {
  const Window window = options.over(space_of(x));
  Shape sizes = shape.value_or(x.shape());
  for (std::size_t axis = 0; !shape && axis < window.taps.size(); ++axis) {
    sizes[axis + 2] =
        (sizes[axis + 2] - 1) * window.strides[axis] + window.span(axis) - window.before[axis] - window.after[axis];
  }
  for (Expr& extent : sizes) {
    require_that(0 <= extent, "the result would have a size of {}", {extent});
    extent = max(extent, 0);
  }
  const Expr count = product(x.shape());
  const Value rows = reshape(require_shape(indices, x.shape(), "the tensor of indices"), {count});
  return reshape(update_rows(full(x.dtype(), {product(sizes), 1}, 0), rows, reshape(x, {count, 1}), {}), sizes);
}

Value lp_pool(const Value& x, const WindowOptions& options, bool ceil_mode, double p) {
  expect_rank(x.tensor_type(), 2);
  const auto sum = [&](const Value& terms) {
    if (options.kernel_shape.empty()) return reduce(Combiner::sum, terms, axis_range(2, x.rank()));
    return Pooling(x, options, ceil_mode).combine(Combiner::sum, terms);
  };
  const Value wide = widened(x);
  const auto raised = [&](const Value& base, double by) { return apply(Op::pow, {base, scalar(wide.dtype(), by)}); };
  return cast(x.dtype(), p == 2 ? sqrt(sum(wide * wide)) : raised(sum(raised(abs(wide), p)), 1 / p));
}

}  // namespace isomorph
