#include "ops/lists.h"

#include <fmt/core.h>

#include <algorithm>

#include "ops/primitives/check.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/indexing.h"

namespace isomorph {
namespace {

Value require_length(const Value& list, const Expr& count, std::string_view what) {
  const Expr length = product(list.shape());
  require_that(length == count, fmt::format("there are {{}} {}, but {{}} are needed", what), {length, count});
  return reshape(list, {count});
}

/// The first `count` elements of a vector, and zeros for those that it lacks.
Index read_first(const Value& vector, std::int64_t count) { return read_integers(with_extent(vector, 0, count)); }

}  // namespace

Index read_list(const Value& list, std::int64_t count, std::string_view what) {
  return read_integers(require_length(list, count, what));
}

Value list_element(const Value& list, std::int64_t position) {
  const Call* call = list.rank() == 1 ? Builder::current().producer(list) : nullptr;
  if (match<Concat>(call)) {
    std::int64_t within = position;
    for (const Term& term : std::vector(call->args)) {
      const Value piece(term);
      const auto length = piece.shape()[0].as_integer();
      if (!length) break;
      if (within < *length) return reshape(slice(piece, 0, within, 1), {});
      within -= *length;
    }
  }
  return reshape(slice(reshape(list, {product(list.shape())}), 0, position, 1), {});
}

Expr checked_axis(const Expr& axis, std::int64_t rank) {
  if (const auto known = axis.as_integer()) return normalize_axis(*known, rank);
  require_that(-rank <= axis && axis < rank, "axis {} is outside a rank of {}", {axis, rank});
  return from_either_end(axis, rank);
}

Shape around_axis(const Shape& shape, const Expr& axis) {
  Shape counts{1, 1, 1};
  for (std::int64_t other = 0; other < std::ssize(shape); ++other) {
    counts[0] = counts[0] * select(other < axis, shape[other], 1);
    counts[1] = select(other == axis, shape[other], counts[1]);
    counts[2] = counts[2] * select(other > axis, shape[other], 1);
  }
  return counts;
}

Shape with_extent_at(Shape shape, const Expr& axis, const Expr& extent) {
  for (std::int64_t other = 0; other < std::ssize(shape); ++other) {
    shape[other] = select(other == axis, extent, shape[other]);
  }
  return shape;
}

ListedAxes::ListedAxes(const Value& axes, const Expr& count, std::int64_t rank)
    : count_(axes && !count.as_integer() ? product(axes.shape()) : count) {
  require_that(count_ <= rank, "{} axes are listed, but the tensor has only {}", {count_, rank});
  const std::int64_t most = std::min(count_.bounds().high, rank);
  Index named = axes ? read_first(require_length(axes, count_, "axes"), most) : shape_of(axis_range(0, most));
  if (const auto known = constant_extents(named); known && count_.is(most)) {
    candidates_ = normalize_axes(*known, rank);
    return;
  }
  candidates_ = axis_range(0, axes ? rank : most);
  for (std::int64_t i = 0; i < most; ++i) {
    named[i] = select(i < count_, checked_axis(named[i], rank), -1);
    for (std::int64_t earlier = 0; axes && earlier < i; ++earlier) {
      require_that(named[i] < 0 || named[i] != named[earlier], "axis {} is given twice", {named[i]});
    }
  }
  named_ = named;
}

Index ListedAxes::read(const Value& list, const Expr& otherwise, std::string_view what, std::int64_t parts) const {
  const Value whole = require_length(list, parts * count_, what);
  if (!named_) return read_integers(whole);
  Index result;
  for (std::int64_t part = 0; part < parts; ++part) {
    const Index entries = read_first(slice(whole, 0, part * count_, count_), std::ssize(*named_));
    for (const std::int64_t axis : candidates_) {
      Expr& entry = result.emplace_back(otherwise);
      for (std::size_t i = 0; i < entries.size(); ++i) entry = select((*named_)[i] == axis, entries[i], entry);
    }
  }
  return result;
}

}  // namespace isomorph
