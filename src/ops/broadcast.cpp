#include "ops/broadcast.h"

#include <fmt/core.h>

#include <algorithm>

#include "ops/primitives/check.h"
#include "ops/primitives/movement.h"

namespace isomorph {

namespace {

/// The distinct dimensions, other than 1, that meet on the axis `depth` from the end.
Shape meeting_at(std::span<const Shape> shapes, std::size_t depth) {
  Shape met;
  for (const Shape& shape : shapes) {
    if (depth > shape.size()) continue;
    const Expr& extent = shape[shape.size() - depth];
    const auto is_it = [&](const Expr& other) { return other.same_as(extent); };
    if (!extent.is(1) && std::ranges::none_of(met, is_it)) met.push_back(extent);
  }
  return met;
}

std::size_t highest_rank(std::span<const Shape> shapes) {
  std::size_t rank = 0;
  for (const Shape& shape : shapes) rank = std::max(rank, shape.size());
  return rank;
}

bool cannot_be_one(const Expr& extent) { return provably(extent != 1); }

/// Adds the dimensions that were broadcast to give `extent`, each once, so that meeting one of them again (as each
/// residual connection does) leaves the expression as it is.
void add_parts(const Expr& extent, Shape& parts) {
  if (extent.op() == Op::select && extent.operand(0).same_as(extent.operand(2) == 1)) {
    add_parts(extent.operand(2), parts);
    add_parts(extent.operand(1), parts);
  } else if (std::ranges::none_of(parts, [&](const Expr& part) { return part.same_as(extent); })) {
    parts.push_back(extent);
  }
}

/// What dimensions broadcast to, with the checks that they do.
Expr common_extent(const Shape& met) {
  auto anchor = std::ranges::find_if(met, [](const Expr& extent) { return extent.as_integer().has_value(); });
  if (anchor == met.end()) anchor = std::ranges::find_if(met, cannot_be_one);
  Expr common = 1;
  if (anchor != met.end()) {
    common = *anchor;
  } else {
    Shape parts;
    for (const Expr& extent : met) add_parts(extent, parts);
    for (const Expr& extent : parts) common = common.is(1) ? extent : select(common == 1, extent, common);
  }
  for (const Expr& extent : met) {
    require_that(extent == common || extent == 1, "sizes {} and {} cannot be broadcast together", {extent, common});
  }
  return common;
}

Expr simplest(const Shape& met) {
  const auto plain = std::ranges::find_if(met, &Expr::is_symbol);
  return plain != met.end() ? *plain : met.front();
}

bool assume_equal(const Shape& met) {
  if (std::ranges::any_of(met, cannot_be_one)) return false;
  Expr equal = boolean(true);
  for (const Expr& extent : met) equal = equal && extent == met.front();
  return try_assume(equal);
}

}  // namespace

Shape elementwise_shape(std::span<const Shape> shapes) {
  Shape result(highest_rank(shapes), 1);
  for (std::size_t depth = 1; depth <= result.size(); ++depth) {
    const Shape met = meeting_at(shapes, depth);
    if (met.size() > 1) {
      bad_shape(fmt::format("sizes {} and {} cannot be broadcast together", to_string(met[0]), to_string(met[1])));
    }
    if (!met.empty()) result[result.size() - depth] = met.front();
  }
  return result;
}

Index broadcast_index(const Index& at, const Shape& shape) {
  Index index = tail(at, std::ssize(at) - std::ssize(shape));
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].is(1)) index[axis] = 0;
  }
  return index;
}

Shape broadcast_shape(const Shape& a, const Shape& b) {
  const std::array shapes{a, b};
  Shape result(highest_rank(shapes));
  for (std::size_t depth = 1; depth <= result.size(); ++depth) {
    result[result.size() - depth] = common_extent(meeting_at(shapes, depth));
  }
  return result;
}

std::vector<Value> broadcast(std::vector<Value> operands, std::size_t kept_axes) {
  std::vector<Shape> shapes;
  for (const Value& operand : operands) shapes.push_back(operand.shape());
  std::vector<Shape> relabelled = shapes;
  std::vector<Shape> stretched = shapes;
  for (std::size_t depth = kept_axes + 1; depth <= highest_rank(shapes); ++depth) {
    const Shape met = meeting_at(shapes, depth);
    if (met.size() < 2) continue;
    // Its checks come before the assumption, so that sizes which are simply wrong compile no general variant.
    const Expr widest = common_extent(met);
    const bool equal = assume_equal(met);
    const Expr common = equal ? simplest(met) : widest;
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      const std::size_t axis = shapes[i].size() - depth;
      if (depth > shapes[i].size() || shapes[i][axis].is(1)) continue;
      stretched[i][axis] = common;
      if (equal || cannot_be_one(shapes[i][axis])) relabelled[i][axis] = common;
    }
  }
  for (std::size_t i = 0; i < operands.size(); ++i) {
    operands[i] = relabel(operands[i], relabelled[i]);
    if (!same(relabelled[i], stretched[i])) operands[i] = emit(BroadcastTo{stretched[i]}, {operands[i]});
  }
  return operands;
}

Value relabel(const Value& x, const Shape& shape) {
  if (same(x.shape(), shape)) return x;
  return emit(Slice{Index(shape.size(), 0), Index(shape.size(), 1), shape}, {x});
}

Value require_shape(const Value& x, const Shape& shape, std::string_view what) {
  if (same(x.shape(), shape)) return x;
  Expr fits = boolean(x.shape().size() == shape.size());
  for (std::size_t axis = 0; axis < std::min(shape.size(), x.shape().size()); ++axis) {
    fits = fits && x.shape()[axis] == shape[axis];
  }
  require_that(fits,
               fmt::format("{} has shape {}, but needs {}", what, shape_holes(x.rank()), shape_holes(shape.size())),
               joined({x.shape(), shape}));
  return relabel(x, shape);
}

}  // namespace isomorph
