#include "ops/concatenation.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "ops/broadcast.h"
#include "ops/primitives/check.h"
#include "ops/primitives/movement.h"

namespace isomorph {
namespace {

Expr agree_beside(const Shape& a, const Shape& b, std::int64_t axis) {
  Expr agree = boolean(true);
  for (std::int64_t other = 0; other < std::ssize(a); ++other) {
    if (other != axis) agree = agree && a[other] == b[other];
  }
  return agree;
}

/// The shape of a piece that adds something, or else of the first.
Shape deciding_shape(const std::vector<Value>& pieces, std::int64_t axis) {
  const auto filled = std::ranges::find_if(pieces, [&](const Value& x) { return provably(x.shape()[axis] > 0); });
  if (filled != pieces.end()) return filled->shape();
  Shape shape = pieces.front().shape();
  for (const Value& piece : pieces | std::views::reverse) {
    for (std::size_t other = 0; other < shape.size(); ++other) {
      shape[other] = select(piece.shape()[axis] > 0, piece.shape()[other], shape[other]);
    }
  }
  return shape;
}

void erase_unless_all(std::vector<Value>& pieces, const std::function<bool(const Value&)>& is_empty) {
  if (std::ranges::all_of(pieces, is_empty)) {
    pieces.resize(1);
  } else {
    std::erase_if(pieces, is_empty);
  }
}

}  // namespace

Value concat_skipping_empty(std::vector<Value> pieces, std::int64_t axis) {
  if (pieces.empty()) bad_type("there is nothing to concatenate");
  for (const Value& piece : pieces) expect_same_dtype(pieces.front().tensor_type(), piece.tensor_type());
  erase_unless_all(pieces, [](const Value& x) { return x.rank() == 1 && x.shape()[0].is(0); });
  const std::int64_t rank = pieces.front().rank();
  axis = normalize_axis(axis, rank);
  for (const Value& piece : pieces) expect_rank(piece.tensor_type(), rank, rank);
  erase_unless_all(pieces, [&](const Value& x) { return x.shape()[axis].is(0); });

  Expr all_agree = boolean(true);
  for (const Value& piece : pieces) all_agree = all_agree && agree_beside(piece.shape(), pieces.front().shape(), axis);
  const auto is_filled = [&](const Value& x) { return provably(x.shape()[axis] > 0); };
  if (provably(all_agree) || std::ranges::all_of(pieces, is_filled)) return concat(pieces, axis);

  // These checks come before the assumption, so that sizes which are simply wrong compile no general variant.
  const Shape common = deciding_shape(pieces, axis);
  const std::string misfit = fmt::format("a piece to concatenate has shape {0}, but needs {0}", shape_holes(rank));
  for (const Value& piece : pieces) {
    const Shape& shape = piece.shape();
    require_that(shape[axis] == 0 || agree_beside(shape, common, axis), misfit,
                 joined({shape, with(common, axis, shape[axis])}));
  }
  if (try_assume(all_agree)) return concat(pieces, axis);

  erase_unless_all(pieces, [&](const Value& x) { return provably(!agree_beside(x.shape(), common, axis)); });
  for (Value& piece : pieces) piece = relabel(piece, with(common, axis, piece.shape()[axis]));
  return concat(pieces, axis);
}

}  // namespace isomorph
