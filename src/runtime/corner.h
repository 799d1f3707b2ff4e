#pragma once

#include "runtime/object.h"

namespace isomorph {

/// The elements of `whole` within `shape` of the first: a tensor with room to grow, as a state holds it.
struct Corner {
  Tensor whole;
  Extents shape;

  /// A tensor with memory of its own.
  Tensor gather() const;
  /// Writes the elements to the same places in `to`.
  void copy_to(Tensor& to) const;
  /// An Object that passes for a tensor. Its elements are gathered only if `tensor` is called.
  Object to_object() const;
};

bool is_corner(const Object& value);
/// Of any tensor, without gathering it. A plain one is its own whole.
Corner corner_of(const Object& value);

}  // namespace isomorph
