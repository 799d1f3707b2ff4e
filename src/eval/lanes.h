#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "expr/expr.h"
#include "runtime/tensor.h"

namespace isomorph {

/// One element of any type: an integer extended to 64 bits, a float's bits, or a string's address.
using Lane = std::uint64_t;
using LaneOperands = std::array<const Lane*, 3>;

/// The most elements that are computed at once. The batches of a small formula fit the first-level cache.
constexpr std::size_t batch_lanes = 256;

/// Applies an elementwise operation or a cast to operands of type `operand`. Unused operands are null.
void compute_lanes(Op op, DType result, DType operand, const LaneOperands& in, std::span<Lane> out);

Lane lane_of(const Expr& constant);

/// Reads the elements at `base + offsets[i]`, and zero outside the tensor: a lane may be on the unchosen side of a
/// `when`.
void load_lanes(const Tensor& tensor, Lane base, const Lane* offsets, std::span<Lane> out);
void store_lanes(Tensor& tensor, std::int64_t position, std::span<const Lane> lanes);

}  // namespace isomorph
