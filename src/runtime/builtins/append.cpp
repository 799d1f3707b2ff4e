// A state feeds its tensors as corners of memory that it alone holds, so rows may be added in place.

#include "runtime/builtins/arguments.h"
#include "runtime/corner.h"

namespace isomorph {
namespace {

/// Doubling keeps the copies down to one for each element, on average.
std::int64_t room_for(std::int64_t length) { return (2 * length) + 256; }

Extents extents_in(const Object& attribute) {
  const auto sizes = attribute.tensor().elements<std::int64_t>();
  return {sizes.begin(), sizes.end()};
}

/// (past, axis, shape, length)
Object reserve(Arguments arguments) {
  const Corner past{corner_of(arguments[0]).whole, extents_in(arguments[2])};
  const auto axis = only<std::int64_t>(arguments[1]);
  const auto length = only<std::int64_t>(arguments[3]);
  const bool is_held = is_corner(arguments[0]);
  Extents shape = past.shape;
  shape[axis] = past.whole.shape()[axis];
  // A tensor that is exactly full would pass for one that no state holds.
  if (is_held && shape == past.whole.shape() && shape[axis] > length) return past.whole;
  shape[axis] = is_held ? room_for(length) : length;
  Tensor larger = Tensor::allocate(past.whole.dtype(), std::move(shape));
  past.copy_to(larger);
  return larger;
}

/// (whole, shape)
Object cut_corner(Arguments arguments) {
  const Corner corner{arguments[0].tensor(), extents_in(arguments[1])};
  return corner.shape == corner.whole.shape() ? arguments[0] : corner.to_object();
}

const bool registered = register_builtin("reserve", reserve) && register_builtin("cut_corner", cut_corner);

}  // namespace
}  // namespace isomorph
