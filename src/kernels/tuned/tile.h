#pragma once

#include <string>
#include <type_traits>
#include <vector>

#include "kernels/tuned/microkernel.h"

// The microkernel on rows in memory and a packed panel of weights: its size, its loops and what they prefetch.

namespace isomorph {

struct Tile {
  int rows = 1;
  int vectors = 1;
  /// Words of a sum that share a vector. More than one keeps the lanes busy when there are few columns.
  int depth = 1;
  int columns = 0;  ///< vectors * lanes / depth: the width of a panel of weights.
  /// Expected time for one word of the sums over the whole problem, counted in vector multiply-adds.
  double cost = 0;

  std::string name() const;
};

struct TileRequest {
  Expr rows;
  Expr columns;
  double length = 1;  ///< Of the sums, in words.
  int most_depth = 1;
  int most_rows = 8;  ///< A row that needs its own address takes a general register.
};

Tile choose_tile(const Machine& machine, const MultiplyStep& step, const TileRequest& request);

/// One level of the reduction's loops; the left operand advances by `stride`.
struct SumLoop {
  Expr count;
  Expr stride;
  Expr packed = count;  ///< How many the panel holds, if some are left out.
};

/// Memory that a tile's loop fetches into the cache as it goes: `touches` places on each trip of `depth` words.
struct Stream {
  Buffer buffer;
  Expr start = 0;  ///< In bytes.
  Expr bytes_per_word = 0;
  int touches = 0;

  Stream after(const Expr& words) const { return {buffer, start + words * bytes_per_word, bytes_per_word, touches}; }
};

/// The panel to fetch while `panel` is in use. The first follows the last: memory beyond that may have no pages, and
/// fetching from there is slow.
inline Expr next_in_turn(const Expr& panel, const Expr& count) { return select(panel + 1 < count, panel + 1, 0); }

/// The stream with which `tiles` tiles together fetch the panel at `panel`.
Stream spread_stream(KernelBuilder& kernel, const Buffer& panel, const Tile& tile, const Expr& tiles);

struct TileOperands {
  Buffer left;
  std::vector<Expr> rows;      ///< Where each row starts in `left`.
  std::vector<SumLoop> loops;  ///< Outermost first.
  Buffer panel;                ///< As `pack_panels` lays it out.
  MultiplyStep step;
  Stream stream = Stream();  // Braces would set off a false warning in GCC 12.
};

/// Some neighbouring columns of one row of a tile.
struct Sums {
  Expr value;
  int first;
  int lanes;
};

/// One vector of a panel, as `step` multiplies it.
Expr read_weights(KernelBuilder& kernel, const Buffer& panel, const Expr& offset, const MultiplyStep& step);

/// For each row.
using TileSums = std::vector<std::vector<Sums>>;

/// With as many rows as `operands` has, which may be fewer than those of `tile`.
TileSums multiply_tile(KernelBuilder& kernel, const Tile& tile, const TileOperands& operands);

/// Stores a tile's sums in rows that lie `pitch` apart.
void store_sums(KernelBuilder& kernel, const TileSums& sums, const Buffer& to, std::int64_t pitch);

/// Lays weights out as [set][panel][word / depth][column][word % depth], in `dtype`, which has the size of what
/// `weight(start, word, column)` gives. Each set has one of `starts`. The last panel is filled up with zeros.
template <class Weight>
Tensor pack_panels(DType dtype, const Tile& tile, const std::vector<std::int64_t>& starts, std::int64_t words,
                   std::int64_t columns, const Weight& weight) {
  using Element = std::invoke_result_t<Weight, std::int64_t, std::int64_t, std::int64_t>;
  Tensor packed = Tensor::allocate(dtype, {std::ssize(starts), ceil_div(columns, tile.columns), words, tile.columns});
  Element* to = packed.mutable_elements<Element>().data();
  for (const std::int64_t start : starts) {
    for (std::int64_t first = 0; first < columns; first += tile.columns) {
      for (std::int64_t word = 0; word < words; word += tile.depth) {
        for (std::int64_t column = first; column < first + tile.columns; ++column) {
          for (int part = 0; part < tile.depth; ++part)
            *to++ = column < columns ? weight(start, word + part, column) : Element{};
        }
      }
    }
  }
  return packed;
}

}  // namespace isomorph
