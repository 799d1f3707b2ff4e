#include "ops/axes.h"

#include <fmt/core.h>

#include <algorithm>

#include "expr/require_index.h"
#include "ops/plain_sizes.h"
#include "runtime/kernel_abi.h"
#include "support/error.h"

namespace isomorph {

std::int64_t normalize_axis(std::int64_t axis, std::int64_t rank) {
  if (axis < -rank || axis >= rank) bad_shape(fmt::format("a tensor of rank {} has no axis {}", rank, axis));
  return axis < 0 ? axis + rank : axis;
}

Axes normalize_axes(Axes axes, std::int64_t rank) {
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    *axis = normalize_axis(*axis, rank);
    if (std::find(axes.begin(), axis, *axis) != axis) bad_shape(fmt::format("axis {} is given twice", *axis));
  }
  return axes;
}

void expect_axes(const Axes& axes, const TensorType& x) {
  if (normalize_axes(axes, std::ssize(x.shape)) != axes) bad_shape("a primitive's axes cannot be negative");
}

Axes axis_range(std::int64_t first, std::int64_t limit) {
  Axes axes;
  for (std::int64_t axis = first; axis < limit; ++axis) axes.push_back(axis);
  return axes;
}

bool contains(const Axes& axes, std::int64_t axis) { return std::ranges::find(axes, axis) != axes.end(); }

Expr from_either_end(const Expr& position, const Expr& extent) {
  return select(position < 0, position + extent, position);
}

Expr at_position(const Expr& element, const Expr& extent, const std::function<Expr(const Expr&)>& read) {
  const Expr given = cast(DType::index, element);
  // Data may hold the largest integers, on which the subtraction in a comparison would overflow.
  const bool may_be_huge = given.op() == Op::cast && given.bounds().high == Interval::infinity;
  const Expr position = from_either_end(may_be_huge ? min(given, extent) : given, extent);
  const Expr in_range = 0 <= position && position < extent;
  // Unlike a test of each position, a clamp costs the lanes of a gather nothing.
  const Expr value = read(provably(in_range) ? position : clamp(position, 0, extent - 1));
  return require_index(in_range, when(provably(in_range) ? in_range : extent > 0, value, constant(value.dtype(), 0)),
                       static_cast<std::int64_t>(Fault::outside_axis), given, extent);
}

std::vector<Expr> with(std::vector<Expr> list, std::int64_t axis, Expr entry) {
  list[axis] = std::move(entry);
  return list;
}

std::vector<Expr> part(std::span<const Expr> list, std::int64_t first, std::int64_t limit) {
  return {list.begin() + first, list.begin() + limit};
}

std::vector<Expr> tail(std::span<const Expr> list, std::int64_t first) { return part(list, first, std::ssize(list)); }

std::vector<Expr> joined(std::initializer_list<std::vector<Expr>> lists) {
  std::vector<Expr> all;
  for (const auto& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

void expect_rank(const TensorType& x, std::int64_t least, std::int64_t most) {
  const std::int64_t rank = std::ssize(x.shape);
  if (rank >= least && rank <= most) return;
  const std::string_view bound = least == most ? "" : rank < least ? "at least " : "at most ";
  bad_shape(fmt::format("{} should have rank {}{}", to_string(x), bound, rank < least ? least : most));
}

void expect_same_dtype(const TensorType& a, const TensorType& b) {
  if (a.dtype != b.dtype) bad_type(fmt::format("{} and {} differ in element type", to_string(a), to_string(b)));
}

void bad_shape(std::string cause) {
  fail({.code = ErrorCode::shape_mismatch,
        .cause = with_plain_sizes(std::move(cause)),
        .remedy = "check the shapes of the inputs and the operator's attributes"});
}

void bad_type(std::string cause) {
  fail({.code = ErrorCode::type_mismatch,
        .cause = with_plain_sizes(std::move(cause)),
        .remedy = "give the operator operands of the types that it takes, casting them if need be"});
}

}  // namespace isomorph
