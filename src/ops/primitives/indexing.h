#pragma once

#include <array>

#include "ops/primitives/movement.h"

// Primitives that make or follow indices. An index may be negative, counting from the end; one out of range faults.

namespace isomorph {

/// 0, 1, 2, ... below `extent`.
struct Iota {
  static constexpr std::string_view name = "iota";
  static constexpr std::array fields{"dtype", "extent"};
  static constexpr Access access = Access::gather;
  DType dtype;
  Expr extent;

  TensorType infer() const;
  Expr element(const Index& at) const;
};

/// As numpy.take: the indices' axes replace `axis`.
struct Take {
  static constexpr std::string_view name = "take";
  static constexpr std::array fields{"axis"};
  static constexpr Access access = Access::gather;
  std::int64_t axis;

  TensorType infer(const TensorType& x, const TensorType& indices) const;
  Expr element(const Index& at, const View& x, const View& indices) const;
};

/// The result has the indices' shape: element `at` is the operand's at `at`, but for the index along `axis`.
struct TakeAlong {
  static constexpr std::string_view name = "take_along";
  static constexpr std::array fields{"axis"};
  static constexpr Access access = Access::gather;
  std::int64_t axis;

  TensorType infer(const TensorType& x, const TensorType& indices) const;
  Expr element(const Index& at, const View& x, const View& indices) const;
};

/// The last axis of the indices holds coordinates of the operand's axes after the `batch_axes` that the two share.
struct TakePoints {
  static constexpr std::string_view name = "take_points";
  static constexpr std::array fields{"batch_axes"};
  static constexpr Access access = Access::gather;
  std::int64_t batch_axes;

  TensorType infer(const TensorType& x, const TensorType& indices) const;
  Expr element(const Index& at, const View& x, const View& indices) const;
};

enum class PadMode : std::uint8_t { constant, edge, reflect, wrap };
std::span<const std::string_view> names_of(PadMode);

/// Element `at` of the result is element `at - before` of the operand. Outside it, `mode` decides; `filler` has rank 0.
struct Pad {
  static constexpr std::string_view name = "pad";
  static constexpr std::array fields{"mode", "before", "shape"};
  static constexpr Access access = Access::gather;
  PadMode mode;
  Index before;
  Shape shape;

  TensorType infer(const TensorType& x, const TensorType& filler) const;
  Expr element(const Index& at, const View& x, const View& filler) const;
};

/// Element `p` along `axis` is the sum over `t` of `weights[p, t]` times the operand's element `first[p] + t`, or the
/// nearest one that exists.
struct Interpolate {
  static constexpr std::string_view name = "interpolate";
  static constexpr std::array fields{"axis"};
  static constexpr Access access = Access::window;
  std::int64_t axis;

  TensorType infer(const TensorType& x, const TensorType& first, const TensorType& weights) const;
  Expr element(const Index& at, const View& x, const View& first, const View& weights) const;
};

Value iota(DType dtype, const Expr& extent);
Value take(const Value& x, const Value& indices, std::int64_t axis);
Value take_along(const Value& x, const Value& indices, std::int64_t axis);
/// A negative amount cuts. The filler is zero if it is empty.
Value pad(const Value& x, const Index& before, const Index& after, PadMode mode = PadMode::constant,
          const Value& filler = {});
/// `x` with one axis cut or filled at its end, to `extent`.
Value with_extent(const Value& x, std::int64_t axis, const Expr& extent, const Value& filler = {});

}  // namespace isomorph
