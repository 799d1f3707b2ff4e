#include "kernels/tuned/tile.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "kernels/tuned/shuffles.h"
#include "kernels/tuned/subtotals.h"

namespace isomorph {
namespace {

/// A size that is not known is taken to leave half a piece over.
double pieces(const Expr& size, int piece) {
  const double whole = estimate(size) / piece;
  return size.as_integer() ? std::ceil(whole) : whole + (0.5 * (piece - 1) / piece);
}

double cost_of(const Tile& tile, const MultiplyStep& step, const TileRequest& request) {
  constexpr double latency = 9;  // Two units of four cycles each need this many independent sums.
  const double products = tile.rows * tile.vectors;
  const double loads = tile.rows + tile.vectors;
  const double weights_from_cache = 3.0 * tile.vectors;
  const double multiplying = std::max(products, latency) * step.cost / step.words;
  // A word takes as long as its scarcest resource, and a little more for its loads and its loop.
  const double word = std::max({multiplying, 1.1 * loads, weights_from_cache}) + (0.1 * loads) + 0.3;
  // Setting up, and writing the sums, which must first be added in pairs if words share a vector.
  const double ends = 24 + (products * (tile.depth > 1 ? 3 : 1));
  return pieces(request.rows, tile.rows) * pieces(request.columns, tile.columns) *
         ((word / tile.depth) + (ends / request.length));
}

/// Joins levels that together advance evenly, and drops those of one trip.
std::vector<SumLoop> merged(const std::vector<SumLoop>& levels) {
  std::vector<SumLoop> result;
  for (const SumLoop& level : levels) {
    if (level.packed.is(1) && level.count.is(1)) continue;
    const bool is_whole = level.count.same_as(level.packed);
    if (!result.empty() && is_whole && result.back().stride.same_as(level.count * level.stride)) {
      result.back() = {result.back().count * level.count, level.stride, result.back().packed * level.count};
    } else {
      result.push_back(level);
    }
  }
  if (result.empty()) result.push_back({1, 1});
  return result;
}

/// Adds each even lane to its neighbour.
std::vector<Sums> add_pairs(KernelBuilder& kernel, const std::vector<Sums>& vectors) {
  std::vector<Sums> result;
  for (std::size_t i = 0; i < vectors.size(); i += 2) {
    const Sums& a = vectors[i];
    const bool is_alone = i + 1 == vectors.size();
    const Sums& b = is_alone ? a : vectors[i + 1];
    const int lanes = (a.lanes + (is_alone ? 0 : b.lanes)) / 2;
    result.push_back({pair_sums(kernel, a.value, b.value, lanes), a.first / 2, lanes});
  }
  return result;
}

class TileEmitter {
 public:
  TileEmitter(KernelBuilder& kernel, const Tile& tile, const TileOperands& operands)
      : kernel_(kernel), tile_(tile), operands_(operands) {}

  TileSums emit() {
    Subtotals subtotals(kernel_, microkernel_.sums(), terms_from(0));
    descend(subtotals, 0, 0, 0);
    subtotals.finish();
    return unrolled(microkernel_.rows(), [&](int row) {
      std::vector<Sums> sums = unrolled(tile_.vectors, [&](int vector) {
        return Sums{kernel_.read(microkernel_.sum(row, vector)), vector * lanes_, lanes_};
      });
      for (int depth = tile_.depth; depth > 1; depth /= 2) sums = add_pairs(kernel_, sums);
      return sums;
    });
  }

 private:
  /// That each lane takes in the loops from `level` inward.
  Expr terms_from(std::size_t level) const {
    Expr words = 1;
    for (const SumLoop& inner : std::span(levels_).subspan(level)) words = words * inner.packed;
    return words / tile_.depth;
  }

  /// `above` counts the trips of the levels above; `shift` is how far they have moved the left operand.
  void descend(Subtotals& subtotals, std::size_t level, const Expr& above, const Expr& shift) {
    const SumLoop& here = levels_[level];
    const Expr start = above * here.packed;
    const auto loop = [&](const Expr& trips, const Expr& terms_per_trip, const KernelBuilder::LoopBody& body) {
      const Expr trip = counter("index", trips);
      subtotals.loop(trip, 0, trips, terms_per_trip, [&] { body(trips.is(1) ? 0 : trip); });
    };
    if (level + 1 < levels_.size()) {
      return loop(here.count, terms_from(level + 1),
                  [&](const Expr& i) { descend(subtotals, level + 1, start + i, shift + i * here.stride); });
    }
    // The microkernel counts the words of one lane, which lie `depth` apart.
    const auto input = [&](int row, const Expr& word) { return spread(row, shift + word * tile_.depth * here.stride); };
    const auto weights = [&](int vector, const Expr& word) {
      const Expr offset = (start + word * tile_.depth) * tile_.columns + vector * lanes_;
      return read_weights(kernel_, operands_.panel, offset, operands_.step);
    };
    const auto fetching_loop = [&](const Expr& trips, int words, const KernelBuilder::LoopBody& body) {
      loop(trips, words, [&](const Expr& trip) {
        prefetch(operands_.stream.after(start + trip * words * tile_.depth), words);
        body(trip);
      });
    };
    const Expr length = here.count / tile_.depth;
    microkernel_.loop(length, input, weights, unrolling(length / operands_.step.words), fetching_loop);
  }

  /// Small tiles take several of their `steps` a trip, or the loop's own instructions would show.
  int unrolling(const Expr& steps) const {
    const std::size_t products = microkernel_.sums().size();
    if (steps.is(3) && products <= 24) return 3;
    return products <= 16 && (steps % 2).is(0) ? 2 : 1;
  }

  /// The share of a trip in which each lane takes `words`.
  void prefetch(const Stream& stream, int words) {
    const Expr bytes = stream.bytes_per_word * words * tile_.depth;
    const auto touches = bytes.as_integer() ? ceil_div(bytes.payload(), cache_line) : stream.touches * words;
    for (int touch = 0; touch < touches; ++touch)
      kernel_.prefetch(stream.buffer, stream.start + kernel_.let(bytes * touch / touches), 2);
  }

  /// The `depth` words of a row at `shift`, repeated to fill a vector.
  Expr spread(int row, const Expr& shift) {
    const MultiplyStep& step = operands_.step;
    const Expr few =
        kernel_.let(operands_.left[operands_.rows[row] + shift + kernel_.lane(tile_.depth * step.per_word())]);
    const Expr words = step.is_narrow() ? kernel_.reinterpret(DType::i32, few) : few;
    return kernel_.shuffle(words, words, unrolled(lanes_, [&](int lane) { return lane % tile_.depth; }));
  }

  KernelBuilder& kernel_;
  const Tile& tile_;
  const TileOperands& operands_;
  std::vector<SumLoop> levels_ = merged(operands_.loops);
  int lanes_ = operands_.step.lanes(kernel_.machine());
  Microkernel microkernel_{kernel_, operands_.step, static_cast<int>(operands_.rows.size()), tile_.vectors, lanes_};
};

}  // namespace

std::string Tile::name() const {
  return depth == 1 ? fmt::format("{}x{}", rows, vectors) : fmt::format("{}x{}x{}", rows, vectors, depth);
}

Stream spread_stream(KernelBuilder& kernel, const Buffer& panel, const Tile& tile, const Expr& tiles) {
  const int bytes = tile.columns * size_of(panel.dtype);
  const std::int64_t most = bytes * tile.depth / std::max<std::int64_t>(tiles.bounds().low, 1);
  return {panel, 0, kernel.let(ceil_div(bytes, tiles)), static_cast<int>(ceil_div(most, cache_line))};
}

Tile choose_tile(const Machine& machine, const MultiplyStep& step, const TileRequest& request) {
  Tile best{.cost = HUGE_VAL};
  const int lanes = step.lanes(machine);
  for (int depth = 1; depth <= std::min(request.most_depth, lanes); depth *= 2) {
    for (int vectors = 1; vectors <= 8; ++vectors) {
      // Besides the sums, registers hold one step of weights and one input.
      const int most_rows = ((machine.registers - 1 - step.spare_registers) / vectors) - step.words;
      for (int rows = 1; rows <= std::min(request.most_rows, most_rows); ++rows) {
        Tile tile{rows, vectors, depth, vectors * lanes / depth};
        tile.cost = cost_of(tile, step, request);
        if (tile.cost < best.cost) best = tile;
      }
    }
  }
  return best;
}

Expr read_weights(KernelBuilder& kernel, const Buffer& panel, const Expr& offset, const MultiplyStep& step) {
  const Expr stored = panel[offset + kernel.lane(step.lanes(kernel.machine()))];
  if (!step.is_narrow()) return kernel.let(cast(step.weight, stored));
  // Pairs of weights that are multiplied in 16 bits are stored in 8.
  return kernel.let(panel.dtype == DType::i16 ? cast(DType::i16, kernel.reinterpret(DType::i8, stored)) : stored);
}

TileSums multiply_tile(KernelBuilder& kernel, const Tile& tile, const TileOperands& operands) {
  if (2 * std::ssize(operands.rows) * tile.vectors > kernel.machine().registers) kernel.evict();
  return TileEmitter(kernel, tile, operands).emit();
}

void store_sums(KernelBuilder& kernel, const TileSums& sums, const Buffer& to, std::int64_t pitch) {
  for (std::int64_t row = 0; row < std::ssize(sums); ++row) {
    for (const Sums& part : sums[row]) kernel.store(to, row * pitch + part.first + kernel.lane(part.lanes), part.value);
  }
}

}  // namespace isomorph
