#pragma once

#include <span>
#include <vector>

#include "ir/op.h"
#include "runtime/tensor.h"

namespace isomorph {

/// Views of dense tensors, each of which reads with a `load` of its own number.
std::vector<View> loading_views(std::span<const TensorType> types);

/// Every element of a tensor, as one expression without symbols.
struct Formula {
  Formula(const TensorType& type, const OpDef& op, const Attrs& attrs, std::span<const TensorType> operands);

  /// How many elements `evaluate` reads, at most.
  double cost() const;
  /// A fault is an Error.
  Tensor evaluate(std::span<const Tensor> inputs) const;

  DType dtype;
  Extents extents;
  Index at;
  Expr element;  ///< Undefined if the tensor is empty.
};

}  // namespace isomorph
