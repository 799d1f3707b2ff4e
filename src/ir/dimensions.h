#pragma once

#include <functional>
#include <vector>

#include "ir/attrs.h"
#include "ir/types.h"
#include "runtime/tensor.h"

namespace isomorph {

TensorType type_of(const Tensor& tensor);

/// Appends every defined dimension and index value in `type`, at any depth.
void collect_dimensions(const Type& type, std::vector<Expr>& dimensions);
/// Appends every expression in `attrs`, and the dimensions of the types there.
void collect_dimensions(const Attrs& attrs, std::vector<Expr>& dimensions);

/// Replaces every defined dimension and index value in `type`, at any depth; gives `type` itself if none changes.
Type map_dimensions(const Type& type, const std::function<Expr(const Expr&)>& transform);
Attrs map_dimensions(Attrs attrs, const std::function<Expr(const Expr&)>& transform);

/// Replaces the dimensions that a checked binding can read, undefined ones too: those of a tensor or IndexType, alone
/// or in tuples.
Type map_readable_dimensions(const Type& type, const std::function<Expr(const Expr&)>& transform);

}  // namespace isomorph
