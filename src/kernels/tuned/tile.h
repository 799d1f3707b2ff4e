#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/tuned/factors.h"

// The inner loop of every dense contraction: a tile of sums that stay in registers.

namespace isomorph {

struct Tile {
  int rows = 1;
  int vectors = 1;
  /// Steps of the reduction that share a vector. More than one keeps the lanes busy when there are few columns.
  int depth = 1;
  int columns = 0;  ///< vectors * lanes / depth: the width of a panel of weights.
  /// Expected time for one step of the reduction over the whole problem, counted in vector multiply-adds.
  double cost = 0;

  std::string name() const;
};

struct TileRequest {
  Expr rows;
  Expr columns;
  double steps = 1;
  int most_depth = 1;
  int most_rows = 8;  ///< A row that needs its own address takes a general register.
};

Tile choose_tile(const Machine& machine, const TileRequest& request);

/// One level of the reduction's loops; the left operand advances by `stride`.
struct Steps {
  Expr count;
  Expr stride;
  Expr packed = count;  ///< How many the panel holds, if some are left out.
};

/// Memory that a tile's loop fetches into the cache as it goes: `touches` places on each trip of `depth` steps.
struct Stream {
  Buffer buffer;
  Expr start = 0;  ///< In bytes.
  Expr bytes_per_step = 0;
  int touches = 0;

  Stream after(const Expr& steps) const { return {buffer, start + steps * bytes_per_step, bytes_per_step, touches}; }
};

/// The panel to fetch while `panel` is in use. The first follows the last: memory beyond that may have no pages, and
/// fetching from there is slow.
inline Expr next_in_turn(const Expr& panel, const Expr& count) { return select(panel + 1 < count, panel + 1, 0); }

/// The stream with which `tiles` tiles together fetch the panel at `panel`.
Stream spread_stream(KernelBuilder& kernel, const Buffer& panel, const Tile& tile, const Expr& tiles);

struct TileOperands {
  Buffer left;
  std::vector<Expr> rows;    ///< Where each row starts in `left`.
  std::vector<Steps> steps;  ///< Outermost first.
  Buffer panel;              ///< As `pack_panel` lays it out.
  Factors factors;
  Stream stream;
};

/// Some neighbouring columns of one row of a tile.
struct Sums {
  Expr value;
  int first;
  int lanes;
};

/// One vector of a panel, as `factors` multiply it.
Expr read_weights(KernelBuilder& kernel, const Buffer& panel, const Expr& offset, const Factors& factors);

/// The sums, for each row.
std::vector<std::vector<Sums>> multiply_tile(KernelBuilder& kernel, const Tile& tile, const TileOperands& operands);

/// Stores a tile's sums in rows that lie `pitch` apart.
void store_sums(KernelBuilder& kernel, const std::vector<std::vector<Sums>>& sums, const Buffer& to,
                std::int64_t pitch);

/// Writes the panel whose first column is `first`, as [step / depth][column][step % depth].
/// `weight(step, column)` is not asked for columns from `columns` on, which are zero.
template <class Element, class Weight>
Element* pack_panel(Element* to, const Tile& tile, std::int64_t steps, std::int64_t first, std::int64_t columns,
                    const Weight& weight) {
  for (std::int64_t step = 0; step < steps; step += tile.depth) {
    for (std::int64_t column = first; column < first + tile.columns; ++column) {
      for (int part = 0; part < tile.depth; ++part) *to++ = column < columns ? weight(step + part, column) : Element{};
    }
  }
  return to;
}

}  // namespace isomorph
