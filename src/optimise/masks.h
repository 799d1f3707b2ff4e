#pragma once

#include <optional>

#include "optimise/patterns.h"

// The steps of an Attention, applied to a product of zero and without their biases, give each score a base. A key is
// hidden from a row where its base is far below zero. That holds however a mask was spelled.

namespace isomorph {

struct Mask {
  /// A step by which a score strays from its base: a factor, a divisor or a bias.
  struct Stray {
    Op op;
    Expr operand;
  };

  Shape shape;  ///< Of the scores: batch, heads, rows and keys.
  Index at;
  Expr base;
  Value first;  ///< With `limit`, the Attention's own range of keys.
  Value limit;
  std::vector<Stray> strays;
  std::vector<Expr> biases;  ///< Term by term.
  double depth = 0;          ///< How far below zero the base may go, as far as constants tell. 0 if it hides no key.

  bool has_range() const;
  /// Whether the two hide the same.
  bool is_like(const Mask& other) const;
};

/// What a mask leaves visible. Each is broadcast against [batch, heads, rows, 1], and positions are i32.
struct Sight {
  Value own_first;  ///< With `own_limit`, the Attention's own range, within the keys.
  Value own_limit;
  Value first;  ///< With `limit`, a range within that one, outside which all keys are hidden. It may be empty.
  Value limit;
  Value sees;  ///< Only if some key is not hidden.
  Value gap;   ///< At most how far any hidden base lies below any other. The same for all rows.
  Value seen;  ///< bool [batch or 1, keys]: false only where no row sees the key.
};

class Masks {
 public:
  explicit Masks(Patterns::Producer producer) : patterns_(std::move(producer)) {}

  Patterns& patterns() { return patterns_; }
  /// None if a step could move a score by any amount.
  std::optional<Mask> read(const Call& attention);
  /// The values that `sight_of` uses.
  std::vector<Value> sources_of(const Mask& mask) const;
  /// Where the mask compares rows with keys by their positions, this takes time in proportion to their count.
  Sight sight_of(const Mask& mask);
  /// One of the mask's formulas, as a value.
  Value emit(const Expr& formula, const Mask& mask);
  /// An operand of the steps. If it is a pattern of values for rows and for keys, it is emitted anew, so that the
  /// attention computes the part that it reads.
  Value unstored(const Value& operand, const Mask& mask);

 private:
  /// A variable that stands for `key < bound`, where the bound depends on the row.
  struct Edge {
    Expr is_before;
    Expr bound;
  };
  class Survey;

  Expr read(const Value& operand, const Index& at);
  Expr with_edges(const Expr& surplus, const Index& at, int depth);
  std::vector<Edge> edges_in(const Expr& formula) const;
  Value bound_of(const Edge& edge, const Mask& mask);
  double depth_of(const Expr& formula, const Index& at);
  double depth_of(const Value& x, bool varies_by_head, int steps_left);

  Patterns patterns_;
  std::vector<Edge> edges_;
  std::unordered_map<Term, double> depths_;
  std::vector<std::pair<Mask, Sight>> sights_;
};

/// An i32 of rank 0.
Value as_position(const Expr& size);
/// Positions along one of the four axes of the scores, as i32.
Value positions_along(std::int64_t axis, const Expr& extent);

}  // namespace isomorph
