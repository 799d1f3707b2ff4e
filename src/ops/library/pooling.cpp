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
  Value place = find_in_windows(x, maxima, pooling.window);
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
  return reshape(place_rows(product(sizes), rows, reshape(x, {count, 1})), sizes);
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
