// A state feeds its tensors as corners of memory that it alone holds, so rows may be added in place.

#include <algorithm>
#include <limits>

#include "runtime/builtins/arguments.h"
#include "runtime/undo_log.h"

namespace isomorph {
namespace {

/// Doubling keeps the copies down to one for each element, on average.
std::int64_t room_for(std::int64_t length) { return (2 * length) + 256; }

/// `attributes` are (axis, shape, length). Rows will be written from `first` on, or from the shape's end if that is
/// less.
Object make_room(const Object& value, Arguments attributes, std::int64_t first) {
  const Corner held = corner_of(value);
  const Corner past{held.whole, extents_in(attributes[1])};
  const auto axis = only<std::int64_t>(attributes[0]);
  const auto length = only<std::int64_t>(attributes[2]);
  const bool is_held = is_corner(value);
  Extents shape = past.shape;
  shape[axis] = past.whole.shape()[axis];
  // A tensor that is exactly full would pass for one that no state holds.
  if (is_held && shape == past.whole.shape() && shape[axis] > length) {
    UndoLog::save_rows(held, axis, std::max<std::int64_t>(std::min({first, past.shape[axis], length}), 0));
    return past.whole;
  }
  shape[axis] = is_held ? room_for(length) : length;
  Tensor larger = Tensor::allocate(past.whole.dtype(), std::move(shape));
  past.copy_to(larger);
  return larger;
}

constexpr auto no_start = std::numeric_limits<std::int64_t>::max();

/// (past, axis, shape, length)
Object reserve(Arguments arguments) { return make_room(arguments[0], arguments.subspan(1), no_start); }

/// (past, starts, axis, shape, length)
Object reserve_from(Arguments arguments) {
  const auto starts = arguments[1].tensor().elements<std::int64_t>();
  return make_room(arguments[0], arguments.subspan(2), starts.empty() ? no_start : std::ranges::min(starts));
}

/// (whole, shape)
Object cut_corner(Arguments arguments) {
  const Corner corner{arguments[0].tensor(), extents_in(arguments[1])};
  return corner.shape == corner.whole.shape() ? arguments[0] : corner.to_object();
}

const bool registered = register_builtin("reserve", reserve) && register_builtin("reserve_from", reserve_from) &&
                        register_builtin("cut_corner", cut_corner);

}  // namespace
}  // namespace isomorph
