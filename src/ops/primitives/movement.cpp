#include "ops/primitives/movement.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "expr/analysis.h"
#include "ops/broadcast.h"
#include "ops/define.h"
#include "ops/primitives/check.h"

namespace isomorph {

namespace {

const bool registered = define_ops<Reshape, Transpose, Slice, BroadcastTo, Repeat, Concat>();

void expect_extents(const Shape& shape) {
  for (const Expr& extent : shape) {
    if (provably(extent < 0)) bad_shape(fmt::format("the shape {} has a negative size", to_string(shape)));
  }
}

/// The index in `to` of the element at `at` in `from`, through its row-major position.
Index through_position(std::span<const Expr> at, std::span<const Expr> from, std::span<const Expr> to) {
  Expr position = 0;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (!from[axis].is(1)) position = position * from[axis] + at[axis];
  }
  const auto outermost = std::ranges::find_if(to, [](const Expr& extent) { return !extent.is(1); }) - to.begin();
  Index index(to.size(), 0);
  for (std::int64_t axis = std::ssize(to) - 1; axis >= outermost; --axis) {
    if (to[axis].is(1)) continue;
    index[axis] = axis == outermost ? position : position % to[axis];
    position = position / to[axis];
  }
  return index;
}

/// Likewise, but first cuts both shapes wherever their leading or trailing axes hold equally many elements, so that
/// only axes that are really merged cost a division.
Index reshaped_index(std::span<const Expr> at, std::span<const Expr> from, std::span<const Expr> to) {
  const auto agree = [](std::span<const Expr> a, std::span<const Expr> b) { return product(a).same_as(product(b)); };
  for (std::size_t i = 1; i < from.size(); ++i) {
    for (std::size_t j = 1; j < to.size(); ++j) {
      if (agree(from.first(i), to.first(j)) || agree(from.subspan(i), to.subspan(j))) {
        return joined({reshaped_index(at.first(i), from.first(i), to.first(j)),
                       reshaped_index(at.subspan(i), from.subspan(i), to.subspan(j))});
      }
    }
  }
  return through_position(at, from, to);
}

/// Chooses the piece by bisection. `starts` has an entry for each piece.
Expr concatenated(const Index& at, std::int64_t axis, Views pieces, std::span<const Expr> starts) {
  if (pieces.size() == 1) return pieces[0](with(at, axis, at[axis] - starts[0]));
  const std::size_t half = pieces.size() / 2;
  const Expr before = at[axis] < starts[half];
  const auto first_half = [&] { return concatenated(at, axis, pieces.first(half), starts.first(half)); };
  const auto second_half = [&] { return concatenated(at, axis, pieces.subspan(half), starts.subspan(half)); };
  if (provably(before)) return first_half();
  if (provably(!before)) return second_half();
  const Expr first = first_half();
  return when(before, first, second_half());
}

/// A product as a number and the factors that are not.
Monomial factored(const Shape& factors) {
  Monomial result{1, {}};
  for (const Expr& factor : factors) {
    std::vector<Monomial> terms = terms_of(factor);
    if (terms.size() != 1) {
      std::int64_t common = 0;
      for (const Monomial& term : terms) common = std::gcd(common, term.coefficient);
      terms = {common == 0 ? Monomial{0, {}} : Monomial{common, {factor / common}}};
    }
    if (__builtin_mul_overflow(result.coefficient, terms[0].coefficient, &result.coefficient)) {
      bad_shape(fmt::format("the shape {} has too many elements", to_string(factors)));
    }
    result.factors.insert(result.factors.end(), terms[0].factors.begin(), terms[0].factors.end());
  }
  return result;
}

}  // namespace

TensorType Reshape::infer(const TensorType& x) const {
  expect_extents(shape);
  if (provably(product(x.shape) != product(shape))) {
    bad_shape(fmt::format("{} cannot be reshaped to {}", to_string(x), to_string(shape)));
  }
  return {x.dtype, shape};
}

Expr Reshape::element(const Index& at, const View& x) const { return x(reshaped_index(at, shape, x.shape())); }

TensorType Transpose::infer(const TensorType& x) const {
  expect_rank(x, std::ssize(axes), std::ssize(axes));
  expect_axes(axes, x);
  Shape shape;
  for (const std::int64_t axis : axes) shape.push_back(x.shape[axis]);
  return {x.dtype, shape};
}

Expr Transpose::element(const Index& at, const View& x) const {
  Index index(at.size());
  for (std::size_t i = 0; i < at.size(); ++i) index[axes[i]] = at[i];
  return x(index);
}

TensorType Slice::infer(const TensorType& x) const {
  for (const auto* list : {&starts, &steps, &shape}) expect_rank(x, std::ssize(*list), std::ssize(*list));
  expect_extents(shape);
  // An empty slice reads nothing, whatever its other sizes.
  if (std::ranges::any_of(shape, [](const Expr& extent) { return extent.is(0); })) return {x.dtype, shape};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Expr last = starts[axis] + (shape[axis] - 1) * steps[axis];
    // A symbolic start may be the counter of a loop that never runs.
    if (starts[axis].as_integer() &&
        provably(0 < shape[axis] && (min(starts[axis], last) < 0 || x.shape[axis] <= max(starts[axis], last)))) {
      bad_shape(fmt::format("a slice reaches outside axis {} of {}", axis, to_string(x)));
    }
  }
  return {x.dtype, shape};
}

Expr Slice::element(const Index& at, const View& x) const {
  Index index;
  for (std::size_t axis = 0; axis < at.size(); ++axis) index.push_back(starts[axis] + at[axis] * steps[axis]);
  return x(index);
}

TensorType BroadcastTo::infer(const TensorType& x) const {
  expect_rank(x, 0, std::ssize(shape));
  expect_extents(shape);
  for (std::size_t axis = shape.size() - x.shape.size(); const Expr& extent : x.shape) {
    if (provably(extent != 1 && extent != shape[axis++])) {
      bad_shape(fmt::format("{} cannot be broadcast to {}", to_string(x), to_string(shape)));
    }
  }
  return {x.dtype, shape};
}

Expr BroadcastTo::element(const Index& at, const View& x) const {
  const std::size_t skipped = shape.size() - x.shape().size();
  Index index;
  for (std::size_t axis = skipped; const Expr& extent : x.shape()) {
    // A stride of 0 or 1 keeps the index affine.
    index.push_back(extent.same_as(shape[axis]) ? at[axis] : at[axis] * select(extent == 1, 0, 1));
    ++axis;
  }
  return x(index);
}

TensorType Repeat::infer(const TensorType& x) const {
  expect_rank(x, std::ssize(factors), std::ssize(factors));
  Shape shape;
  for (std::size_t axis = 0; axis < factors.size(); ++axis) {
    if (factors[axis] < 1) bad_shape("the factors of repeat must be positive");
    shape.push_back(x.shape[axis] * factors[axis]);
  }
  return {x.dtype, shape};
}

Expr Repeat::element(const Index& at, const View& x) const {
  Index index;
  for (std::size_t axis = 0; axis < at.size(); ++axis) index.push_back(at[axis] / factors[axis]);
  return x(index);
}

TensorType Concat::infer(std::span<const TensorType> pieces) const {
  if (pieces.empty()) bad_type("concat needs an operand");
  const TensorType& first = pieces.front();
  expect_axes({axis}, first);
  Expr total = 0;
  for (const TensorType& piece : pieces) {
    expect_same_dtype(first, piece);
    if (piece.shape.size() != first.shape.size() || !same(with(piece.shape, axis, 0), with(first.shape, axis, 0))) {
      bad_shape(fmt::format("{} and {} cannot be joined along axis {}", to_string(first), to_string(piece), axis));
    }
    total = total + piece.shape[axis];
  }
  return {first.dtype, with(first.shape, axis, total)};
}

Expr Concat::element(const Index& at, Views pieces) const {
  Index starts{0};
  for (const View& piece : pieces) starts.push_back(starts.back() + piece.shape()[axis]);
  return concatenated(at, axis, pieces, starts);
}

Expr missing_extent(const Shape& whole, const Shape& known) {
  Monomial dividend = factored(whole);
  Monomial divisor = factored(known);
  std::erase_if(divisor.factors, [&](const Expr& factor) {
    const auto twin = std::ranges::find_if(dividend.factors, [&](const Expr& other) { return other.same_as(factor); });
    if (twin == dividend.factors.end()) return false;
    dividend.factors.erase(twin);
    return true;
  });
  const std::int64_t common = std::max<std::int64_t>(std::gcd(dividend.coefficient, divisor.coefficient), 1);
  return product(dividend.factors) * (dividend.coefficient / common) /
         (product(divisor.factors) * (divisor.coefficient / common));
}

Value reshape(const Value& x, const Shape& shape) {
  if (same(x.shape(), shape)) return x;
  require_that(
      product(x.shape()) == product(shape),
      fmt::format("a tensor of shape {} cannot be reshaped to {}", shape_holes(x.rank()), shape_holes(shape.size())),
      joined({x.shape(), shape}));
  return emit(Reshape{shape}, {x});
}

Value transpose(const Value& x, const Axes& axes) {
  return axes == axis_range(0, x.rank()) ? x : emit(Transpose{axes}, {x});
}

Value slice(const Value& x, std::int64_t axis, const Expr& start, const Expr& count) {
  const Expr& extent = x.shape()[normalize_axis(axis, x.rank())];
  if (start.is(0) && count.same_as(extent)) return x;
  require_that(0 <= start && 0 <= count && start + count <= extent,
               "{} elements from position {} do not lie within an axis of size {}", {count, start, extent});
  return emit(Slice{with(Index(x.rank(), 0), axis, start), Index(x.rank(), 1), with(x.shape(), axis, count)}, {x});
}

Value broadcast_to(const Value& x, const Shape& shape) {
  if (same(x.shape(), shape)) return x;
  expect_rank(x.tensor_type(), 0, std::ssize(shape));
  Expr fits = boolean(true);
  for (std::size_t axis = shape.size() - x.rank(); const Expr& extent : x.shape()) {
    fits = fits && (extent == 1 || extent == shape[axis++]);
  }
  require_that(
      fits,
      fmt::format("a tensor of shape {} cannot be broadcast to {}", shape_holes(x.rank()), shape_holes(shape.size())),
      joined({x.shape(), shape}));
  return emit(BroadcastTo{shape}, {x});
}

Value concat(const std::vector<Value>& pieces, std::int64_t axis) {
  if (pieces.empty()) bad_type("there is nothing to concatenate");
  Shape shape = pieces.front().shape();
  expect_axes({axis}, pieces.front().tensor_type());
  for (const Value& piece : pieces) {
    expect_rank(piece.tensor_type(), std::ssize(shape), std::ssize(shape));
    expect_same_dtype(pieces.front().tensor_type(), piece.tensor_type());
    for (std::size_t i = 0; i < shape.size(); ++i) {
      if (!shape[i].as_integer() && piece.shape()[i].as_integer()) shape[i] = piece.shape()[i];
    }
  }
  std::vector<Value> filled;
  for (const Value& piece : pieces) {
    const Expr& extent = piece.shape()[axis];
    const Value fitted = require_shape(piece, with(shape, axis, extent), "a piece to concatenate");
    if (!extent.is(0)) filled.push_back(fitted);
  }
  if (filled.empty()) return pieces.front();
  return filled.size() == 1 ? filled.front() : emit(Concat{axis}, filled);
}

Value unsqueeze(const Value& x, const Axes& axes) {
  const std::int64_t rank = x.rank() + std::ssize(axes);
  const Axes places = normalize_axes(axes, rank);
  Shape shape;
  auto next = x.shape().begin();
  for (std::int64_t axis = 0; axis < rank; ++axis) shape.push_back(contains(places, axis) ? Expr(1) : *next++);
  return reshape(x, shape);
}

Value squeeze(const Value& x, const Axes& axes) {
  const Axes places = normalize_axes(axes, x.rank());
  Shape ones = x.shape();
  Shape shape;
  for (std::int64_t axis = 0; axis < x.rank(); ++axis) {
    if (contains(places, axis)) {
      ones[axis] = 1;
    } else {
      shape.push_back(ones[axis]);
    }
  }
  return reshape(require_shape(x, ones, "the tensor to squeeze"), shape);
}

Value move_axis(const Value& x, std::int64_t from, std::int64_t to) {
  Axes axes = axis_range(0, x.rank());
  from = normalize_axis(from, x.rank());
  axes.erase(axes.begin() + from);
  axes.insert(axes.begin() + normalize_axis(to, x.rank()), from);
  return transpose(x, axes);
}

Value reverse(const Value& x, std::int64_t axis) {
  axis = normalize_axis(axis, x.rank());
  return emit(Slice{with(Index(x.rank(), 0), axis, x.shape()[axis] - 1), with(Index(x.rank(), 1), axis, -1), x.shape()},
              {x});
}

Value along_axis(const Value& vector, std::int64_t axis, std::int64_t rank) {
  return reshape(vector, with(Shape(rank - normalize_axis(axis, rank), 1), 0, product(vector.shape())));
}

}  // namespace isomorph
