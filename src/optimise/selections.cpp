#include "optimise/selections.h"

#include "ops/primitives/accumulate.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/pick.h"
#include "ops/primitives/reduce.h"
#include "ops/primitives/search.h"
#include "ops/primitives/spread_rows.h"

namespace isomorph {
namespace {

Value for_all_entries(const Expr& position) { return reshape(as_position(position), Shape(4, 1)); }

Value in_each_entry(Combiner combiner, const Value& x) { return reduce(combiner, x, {1, 2, 3}); }

/// For each entry, whether a bias is too small to push a visible key down among the hidden ones, or to lift one of
/// those.
Value is_mild(const Value& bias) {
  constexpr double largest = 1e30;
  const Value sizes = abs(reshape(bias, joined({Shape(4 - bias.rank(), 1), bias.shape()})));
  return less(in_each_entry(Combiner::max, sizes), largest);
}

Interior interior_of(const Selection& selection, Masks& masks, double hiding_gap) {
  if (selection.is_fixed())
    return {for_all_entries(selection.start), for_all_entries(selection.start + selection.count)};
  if (selection.find) return selection.find();

  const Value none = for_all_entries(0);
  const Value all = for_all_entries(selection.length);
  Interior hull{all, none};
  const auto include = [&](const Value& first, const Value& limit) {
    hull.first = min(hull.first, in_each_entry(Combiner::min, first));
    hull.limit = max(hull.limit, in_each_entry(Combiner::max, limit));
  };
  for (const Selection* part : selection.parts) {
    const Interior interior = interior_of(*part, masks, hiding_gap);
    include(interior.first, interior.limit);
  }
  Value is_closed = scalar(DType::boolean, 1);
  std::vector<Sight> sights;
  for (const auto& [mask, biases] : selection.masks) {
    const Sight& sight = sights.emplace_back(masks.sight_of(mask));
    include(sight.first, sight.limit);
    for (const Expr& bias : biases) is_closed = is_closed & is_mild(masks.emit(bias, mask));
  }
  // A row that sees no key gives weight to the hidden ones. Then its entry keeps all its rows.
  const Value is_left_out = ~hull.holds(selection.length);
  for (const Sight& sight : sights) {
    const Value hides = sight.sees & less(hiding_gap, sight.gap);
    is_closed = is_closed & in_each_entry(Combiner::min, is_left_out | hides);
  }
  const Value first = select(is_closed, hull.first, none);
  return {first, select(is_closed, hull.limit, all)};
}

}  // namespace

Value Interior::holds(const Expr& length) const {
  const Value positions = positions_along(2, length);
  const Value has_started = less_equal(first, positions);
  return has_started & less(positions, limit);
}

Interior Interior::around(const Value& is_in, const Value& positions, const Expr& length) {
  const Value first = in_each_entry(Combiner::min, select(is_in, positions, as_position(length)));
  const Value after = positions + 1;
  return {first, in_each_entry(Combiner::max, select(is_in, after, as_position(0)))};
}

Packing::Packing(const Selection& selection, Masks& masks, double hiding_gap)
    : selection_(selection), interior_(interior_of(selection, masks, hiding_gap)), count_(selection.count) {
  const Expr& length = selection.length;
  const Value positions = reshape(iota(DType::i32, length), {1, length});
  if (selection.is_fixed()) {
    slots_ = positions - as_position(selection.start);
    return;
  }
  // Each entry keeps a row, for the others to repeat.
  const Shape each{selection.entries, 1, 1, 1};
  interior_.first = broadcast_to(min(interior_.first, as_position(max(length - 1, 0))), each);
  const Value least_limit = min(interior_.first + 1, as_position(length));
  interior_.limit = max(interior_.limit, least_limit);

  const Value first = reshape(interior_.first, {selection.entries, 1});
  const Value counts = reshape(interior_.limit, {selection.entries, 1}) - first;
  const Value is_kept = reshape(interior_.holds(length), {selection.entries * length});
  const Value ends = running_total(Combiner::sum, counts, 0);
  const Value kept = nonzero(is_kept);
  count_ = kept.shape()[1];
  places_ = cast(DType::i32, reshape(kept, {count_}));
  const Value starts = ends - counts;
  const Value slots = starts + max(positions - first, 0);
  slots_ = min(slots, ends - 1);
}

Shape Packing::packed_shape(const Shape& shape, const Rows& rows) const {
  const Unfolded unfolded = *unfold_rows(shape, rows);
  return unfolded.folded(unfolded.packed(count_));
}

Value Packing::pack(const Value& x, const Rows& rows) const {
  const Unfolded unfolded = *unfold_rows(x.shape(), rows);
  std::int64_t axis = unfolded.position_axis;
  Value parts = reshape(x, unfolded.shape);
  if (unfolded.entry_axis >= 0) {
    if (unfolded.entry_axis < axis) --axis;
    parts = move_axis(parts, unfolded.entry_axis, axis);
    const Shape shape = parts.shape();
    parts = reshape(parts, joined({part(shape, 0, axis), {shape[axis] * shape[axis + 1]}, tail(shape, axis + 2)}));
  }
  const Value picked =
      selection_.is_fixed() ? slice(parts, axis, selection_.start, count_) : emit(Pick{axis}, {parts, places_});
  return reshape(picked, packed_shape(x.shape(), rows));
}

Value Packing::spread(const Value& packed, const Shape& shape, const Rows& rows) const {
  const Unfolded unfolded = *unfold_rows(shape, rows);
  const Value parts = reshape(packed, unfolded.packed(count_));
  return reshape(emit(SpreadRows{unfolded.entry_axis, unfolded.position_axis}, {parts, slots_}), shape);
}

}  // namespace isomorph
