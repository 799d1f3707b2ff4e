#pragma once

#include <map>
#include <optional>
#include <set>

#include "schedule/buffers.h"
#include "schedule/fusion.h"

// A layout is only a rule for offsets, so views cost nothing: they are index arithmetic in the kernels that read them.

namespace isomorph {

/// The axes in order, but with `axis` last.
Axes with_innermost(std::size_t rank, std::int64_t axis);
/// The axes by falling stride in `value`'s main operand. Those that it does not depend on keep their places.
Axes order_in(const Expr& value, const Index& at);
/// Whether neighbours along `axis` are neighbours in memory.
bool is_innermost(const Offsets& offset, const Shape& shape, std::int64_t axis);

/// Where each stored value of a region lies. Values go by the numbers of their calls.
class Layouts {
 public:
  /// Unless it `is_free` to choose, each value is row-major, in memory of its own.
  Layouts(const Region& region, const std::vector<FusedCall>& calls, Buffers& buffers, bool is_free);

  /// The order of axes that suits the value's users, or else its formula.
  Axes preferred_order(std::size_t i, const View& formula) const;
  /// Gives the value memory, inside its concatenation if it can. Results are row-major, whatever `order` says.
  const Destination& assign(std::size_t i, const Axes& order);
  /// Gives a result the memory of its first operand, which nothing else reads.
  const Destination& assign_in_place(std::size_t i);
  /// Empty until it is assigned.
  const std::optional<Destination>& place_of(std::size_t i) const { return values_[i].place; }

  /// The assembled value that this one is written into, if any.
  std::optional<std::size_t> whole_of(std::size_t i) const {
    const std::optional<Home>& home = values_[i].home;
    return home && is_filled(home->whole, home->piece) ? std::optional(home->whole) : std::nullopt;
  }
  /// Where one operand of an assembled value belongs.
  Destination piece_of(std::size_t whole, std::size_t piece);
  /// Whether the operand's own kernel writes it there.
  bool is_filled(std::size_t whole, std::size_t piece) const { return filled_pieces_.contains({whole, piece}); }

 private:
  /// The piece of an assembled value that a value is, perhaps after some invertible views (the last of them first).
  struct Home {
    std::size_t whole;
    std::size_t piece;
    std::vector<std::size_t> views;
  };

  struct Stored {
    std::optional<Destination> place;
    std::optional<Home> home;
    int nested_homes = 0;  ///< How deep the pieces that it has claimed go.
  };

  void claim_pieces(std::size_t whole);
  /// `offset` of a piece, as a function of the index of the value that `home.views` turn into it.
  Offsets through_views(const Home& home, Offsets offset) const;
  /// The value's place inside its concatenation, if `inner` can be its innermost axis there.
  std::optional<Destination> place_at_home(std::size_t i, std::int64_t inner);
  /// Perhaps through elementwise calls that are fused into it.
  bool feeds_convolution(std::size_t i) const;
  /// Whether the value is a mask or a bias of attention, whose vectors run along the rows.
  bool is_read_along_queries(std::size_t i) const;

  const Region& region_;
  const std::vector<FusedCall>& calls_;
  Buffers& buffers_;
  bool is_free_;
  std::vector<Stored> values_;
  std::map<std::size_t, Index> piece_ends_;  ///< For each concatenation.
  std::set<std::pair<std::size_t, std::size_t>> filled_pieces_;
};

}  // namespace isomorph
