#pragma once

#include <array>

#include "ir/builder.h"
#include "ops/axes.h"

// Primitives that move elements. Their attributes are exact: axes are not negative, and whoever emits one has
// already emitted the run-time checks that it needs. The functions at the end do that, and skip a step that does
// nothing.

namespace isomorph {

/// The same elements in row-major order.
struct Reshape {
  static constexpr std::string_view name = "reshape";
  static constexpr std::array fields{"shape"};
  static constexpr Access access = Access::view;
  Shape shape;

  TensorType infer(const TensorType& x) const;
  Expr element(const Index& at, const View& x) const;
};

/// Axis `i` of the result is axis `axes[i]` of the operand.
struct Transpose {
  static constexpr std::string_view name = "transpose";
  static constexpr std::array fields{"axes"};
  static constexpr Access access = Access::view;
  Axes axes;

  TensorType infer(const TensorType& x) const;
  Expr element(const Index& at, const View& x) const;
};

/// Element `at` of the result is element `starts + at * steps` of the operand.
struct Slice {
  static constexpr std::string_view name = "slice";
  static constexpr std::array fields{"starts", "steps", "shape"};
  static constexpr Access access = Access::view;
  Index starts;
  Index steps;
  Shape shape;

  TensorType infer(const TensorType& x) const;
  Expr element(const Index& at, const View& x) const;
};

/// Each of the operand's dimensions is, at run time, either 1 or the matching trailing dimension of `shape`.
struct BroadcastTo {
  static constexpr std::string_view name = "broadcast_to";
  static constexpr std::array fields{"shape"};
  static constexpr Access access = Access::view;
  Shape shape;

  TensorType infer(const TensorType& x) const;
  Expr element(const Index& at, const View& x) const;
};

/// Element `at` of the result is element `at / factors` of the operand: nearest upsampling by whole factors.
struct Repeat {
  static constexpr std::string_view name = "repeat";
  static constexpr std::array fields{"factors"};
  static constexpr Access access = Access::view;
  std::vector<std::int64_t> factors;

  TensorType infer(const TensorType& x) const;
  Expr element(const Index& at, const View& x) const;
};

/// The other dimensions are the first operand's.
struct Concat {
  static constexpr std::string_view name = "concat";
  static constexpr std::array fields{"axis"};
  static constexpr Access access = Access::gather;
  std::int64_t axis;

  TensorType infer(std::span<const TensorType> pieces) const;
  Expr element(const Index& at, Views pieces) const;
};

/// What is left of the product of `whole` after dividing by that of `known`, cancelling factors where it can.
Expr missing_extent(const Shape& whole, const Shape& known);

Value reshape(const Value& x, const Shape& shape);
Value transpose(const Value& x, const Axes& axes);
/// `count` elements from `start` along one axis.
Value slice(const Value& x, std::int64_t axis, const Expr& start, const Expr& count);
Value broadcast_to(const Value& x, const Shape& shape);
Value concat(const std::vector<Value>& pieces, std::int64_t axis);

/// Inserts axes of extent 1 at these places of the result.
Value unsqueeze(const Value& x, const Axes& axes);
Value squeeze(const Value& x, const Axes& axes);
/// Moves one axis, keeping the order of the others.
Value move_axis(const Value& x, std::int64_t from, std::int64_t to);
Value reverse(const Value& x, std::int64_t axis);
/// A vector shaped so that it broadcasts along `axis` of a tensor of `rank`.
Value along_axis(const Value& vector, std::int64_t axis, std::int64_t rank);

}  // namespace isomorph
