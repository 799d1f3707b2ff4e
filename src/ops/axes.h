#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "ir/types.h"

// Axes and indices as users write them, made exact.

namespace isomorph {

using Axes = std::vector<std::int64_t>;

/// A negative axis counts from the end; one outside the rank is an Error.
std::int64_t normalize_axis(std::int64_t axis, std::int64_t rank);
/// Keeps their order. An axis given twice is an Error.
Axes normalize_axes(Axes axes, std::int64_t rank);
/// first, first + 1, ... below `limit`.
Axes axis_range(std::int64_t first, std::int64_t limit);
bool contains(const Axes& axes, std::int64_t axis);

/// A negative position counts from the end.
Expr from_either_end(const Expr& position, const Expr& extent);

/// For formulas: the position that an integer element names along an axis of `extent`, counting from the end if it is
/// negative. One out of range faults, and `read` never gets it.
Expr at_position(const Expr& element, const Expr& extent, const std::function<Expr(const Expr&)>& read);

/// `list` with the entry at `axis` replaced.
std::vector<Expr> with(std::vector<Expr> list, std::int64_t axis, Expr entry);
/// The entries in [first, limit).
std::vector<Expr> part(std::span<const Expr> list, std::int64_t first, std::int64_t limit);
/// The entries from `first` on.
std::vector<Expr> tail(std::span<const Expr> list, std::int64_t first);
std::vector<Expr> joined(std::initializer_list<std::vector<Expr>> lists);

// For type rules: each throws unless its operands are as it says.
/// Distinct, within the rank and not negative.
void expect_axes(const Axes& axes, const TensorType& x);
void expect_rank(const TensorType& x, std::int64_t least, std::int64_t most = Interval::infinity);
void expect_same_dtype(const TensorType& a, const TensorType& b);

/// For type rules: throws a shape mismatch.
[[noreturn]] void bad_shape(std::string cause);
/// For type rules: throws a type mismatch.
[[noreturn]] void bad_type(std::string cause);

}  // namespace isomorph
