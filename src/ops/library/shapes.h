#pragma once

#include "ops/primitives/indexing.h"

// The same elements in another shape, or a part of them.

namespace isomorph {

/// One size may be -1. If `zero_copies`, a 0 stands for the operand's size. With `likely_plain`, a size that is not
/// known is assumed to be neither.
Value reshape_to(const Value& x, const Shape& sizes, bool zero_copies, bool likely_plain);
/// The matrix whose rows are the axes before `axis`.
Value flatten(const Value& x, std::int64_t axis);
/// Broadcasts `x` and `sizes` against each other.
Value expand(const Value& x, const Shape& sizes);
Value tile(const Value& x, const Shape& repeats);
/// Between channels and squares of `side` pixels. The outer part of a channel's number is the place in the square,
/// or else the `channel_first`.
Value depth_to_space(const Value& x, std::int64_t side, bool channel_first);
Value space_to_depth(const Value& x, std::int64_t side, bool channel_first);

/// As Python's slices. Without `axes`, of the first ones; without `steps`, in steps of 1.
Value strided_slice(const Value& x, const Index& starts, const Index& ends, std::optional<Axes> axes,
                    std::optional<Index> steps);
std::vector<Value> split(const Value& x, const Shape& sizes, std::int64_t axis);
/// `amounts` go before each of `axes`, then after each, and cut if they are negative. An empty filler is zero.
Value pad_axes(const Value& x, const Index& amounts, std::optional<Axes> axes, PadMode mode, const Value& filler);
/// The windows of `size` elements that lie `step` apart along `axis`. A new last axis runs through each.
Value unfold(const Value& x, std::int64_t axis, std::int64_t size, std::int64_t step);
/// Cuts, or pads with zeros, evenly on both sides.
Value center_crop_pad(const Value& x, const Shape& sizes, const std::optional<Axes>& axes);

}  // namespace isomorph
