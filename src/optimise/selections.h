#pragma once

#include <functional>
#include <vector>

#include "optimise/masks.h"
#include "optimise/rows.h"

namespace isomorph {

/// The positions from `first` below `limit` in each entry of a batch, as i32 [entries or 1, 1, 1, 1].
struct Interior {
  Value first;
  Value limit;

  /// bool [entries or 1, 1, length, 1].
  Value holds(const Expr& length) const;
  /// The least that holds all positions which `is_in` marks, in its axes 1 to 3.
  static Interior around(const Value& is_in, const Value& positions, const Expr& length);
};

/// Which rows of a batch of sequences are read: one run in each entry. It is of one of three kinds.
struct Selection {
  /// A mask, and the biases beside it that could hold another.
  struct Screen {
    Mask mask;
    std::vector<Expr> fed_biases;
  };

  Expr entries;  ///< 1 if it is the same in all.
  Expr length;

  // Fixed by sizes
  Expr start;
  Expr count;

  // Found from values
  std::function<Interior()> find;

  // The least that holds the `parts`, and all keys that its rows see through the `masks`
  std::vector<const Selection*> parts;
  std::vector<Screen> masks;

  std::vector<Value> sources;  ///< The values that it takes to work it out.
  bool saves_work = false;

  bool is_fixed() const { return count.defined(); }
};

/// A selection as the model runs. Its rows are put side by side, as the one entry of a batch.
class Packing {
 public:
  /// Emits the work of finding the rows. A mask hides a key, whatever its score, across a gap of `hiding_gap`.
  Packing(const Selection& selection, Masks& masks, double hiding_gap);

  const Interior& interior() const { return interior_; }
  Shape packed_shape(const Shape& shape, const Rows& rows) const;
  Value pack(const Value& x, const Rows& rows) const;
  /// Back to `shape`. A row that is left out repeats the nearest one of its entry.
  Value spread(const Value& packed, const Shape& shape, const Rows& rows) const;

 private:
  const Selection& selection_;
  Interior interior_;
  Expr count_;
  Value places_;  ///< Of each packed row, among all rows of the batch.
  Value slots_;   ///< Of each row, among the packed ones.
};

}  // namespace isomorph
