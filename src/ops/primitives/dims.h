#pragma once

#include <array>
#include <optional>

#include "ir/builder.h"

// The two ways between index expressions and integer tensors.

namespace isomorph {

/// A small integer or bool tensor whose elements, in row-major order, are index expressions of symbols (0 or 1 for
/// bool).
struct Dims {
  static constexpr std::string_view name = "dims";
  static constexpr std::array fields{"dtype", "shape", "values"};
  static constexpr Access access = Access::gather;
  /// The most elements that are worth following as expressions.
  static constexpr std::int64_t limit = 64;
  DType dtype;
  Extents shape;
  std::vector<Expr> values;

  TensorType infer() const;
  Expr element(const Index& at) const;
};

/// A constant of an integer or bool type, to which the values are wrapped.
Tensor integer_tensor(DType dtype, Extents shape, const std::vector<std::int64_t>& values);

/// A Constant if all the values are constants, else a call of Dims.
Value dims(DType dtype, Extents shape, std::vector<Expr> values);
/// An i64 vector.
Value dims(std::vector<Expr> values);
/// A tensor of rank 0 and any numeric type that holds an index expression.
Value dimension(DType dtype, const Expr& value);

/// The elements, as index expressions, of an integer or bool Constant or of a call of Dims.
std::optional<std::vector<Expr>> known_integers(const Value& x);
/// The elements of an integer or bool tensor of constant shape. Those that are not known are read at run time into
/// new symbols, which may have any value.
std::vector<Expr> read_integers(const Value& x);
/// Likewise, of a tensor with one element.
Expr read_integer(const Value& x);

/// Null unless every dimension is a constant.
std::optional<Extents> constant_extents(std::span<const Expr> shape);
Shape shape_of(const Extents& extents);

}  // namespace isomorph
