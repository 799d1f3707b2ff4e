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

double cost_of(const Tile& tile, const TileRequest& request) {
  constexpr double latency = 9;  // Two units of four cycles each need this many independent sums.
  const double products = tile.rows * tile.vectors;
  const double loads = tile.rows + tile.vectors;
  const double weights_from_cache = 3.0 * tile.vectors;
  // A step takes as long as its scarcest resource, and a little more for its loads and its loop.
  const double step = std::max({products, 1.1 * loads, latency, weights_from_cache}) + (0.1 * loads) + 0.3;
  // Setting up, and writing the sums, which must first be added in pairs if steps share a vector.
  const double ends = 24 + (products * (tile.depth > 1 ? 3 : 1));
  return pieces(request.rows, tile.rows) * pieces(request.columns, tile.columns) *
         ((step / tile.depth) + (ends / request.steps));
}

/// Joins levels that together step evenly, and drops those of one step.
std::vector<Steps> merged(const std::vector<Steps>& levels) {
  std::vector<Steps> result;
  for (const Steps& level : levels) {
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
      : kernel_(kernel),
        tile_(tile),
        operands_(operands),
        levels_(merged(operands.steps)),
        lanes_(kernel.machine().lanes) {
    if (2 * tile.rows * tile.vectors > kernel.machine().registers) kernel.evict();
    for (int i = 0; i < tile.rows * tile.vectors; ++i)
      sums_.push_back(kernel.declare(constant(operands.factors.sum, 0), lanes_));
  }

  std::vector<std::vector<Sums>> emit() {
    Subtotals subtotals(kernel_, sums_, terms_from(0));
    descend(subtotals, 0, 0, 0);
    subtotals.finish();
    std::vector<std::vector<Sums>> rows(tile_.rows);
    for (int row = 0; row < tile_.rows; ++row) {
      for (int vector = 0; vector < tile_.vectors; ++vector) {
        rows[row].push_back({kernel_.read(sum(row, vector)), vector * lanes_, lanes_});
      }
      for (int depth = tile_.depth; depth > 1; depth /= 2) rows[row] = add_pairs(kernel_, rows[row]);
    }
    return rows;
  }

 private:
  Register sum(int row, int vector) const { return sums_[(row * tile_.vectors) + vector]; }

  /// That each lane takes in the loops from `level` inward.
  Expr terms_from(std::size_t level) const {
    Expr steps = 1;
    for (const Steps& inner : std::span(levels_).subspan(level)) steps = steps * inner.packed;
    return steps / tile_.depth;
  }

  /// `step` counts the steps of the levels above; `shift` is how far they have moved the left operand.
  void descend(Subtotals& subtotals, std::size_t level, const Expr& step, const Expr& shift) {
    const Steps& steps = levels_[level];
    const auto loop = [&](const Expr& trips, const Expr& terms_per_trip, const KernelBuilder::LoopBody& body) {
      const Expr trip = counter("index", trips);
      subtotals.loop(trip, 0, trips, terms_per_trip, [&] { body(trips.is(1) ? 0 : trip); });
    };
    if (level + 1 < levels_.size()) {
      return loop(steps.count, terms_from(level + 1), [&](const Expr& i) {
        descend(subtotals, level + 1, step * steps.packed + i, shift + i * steps.stride);
      });
    }
    const int at_once = tile_.depth * unrolling(steps.count / tile_.depth);
    loop(steps.count / at_once, at_once / tile_.depth, [&](const Expr& i) {
      const Expr first = step * steps.packed + i * at_once;
      const Stream here = operands_.stream.after(first);
      const int touches = here.bytes_per_step.as_integer()
                              ? static_cast<int>(ceil_div(here.bytes_per_step.payload() * at_once, cache_line))
                              : here.touches * at_once / tile_.depth;
      for (int touch = 0; touch < touches; ++touch) {
        kernel_.prefetch(here.buffer, here.start + kernel_.let(here.bytes_per_step * at_once * touch / touches), 2);
      }
      for (int part = 0; part < at_once; part += tile_.depth)
        multiply(first + part, shift + (i * at_once + part) * steps.stride);
    });
  }

  /// Small tiles take several steps a trip, or the loop's own instructions would show.
  int unrolling(const Expr& count) const {
    const int products = tile_.rows * tile_.vectors;
    if (count.is(3) && products <= 24) return 3;
    return products <= 16 && (count % 2).is(0) ? 2 : 1;
  }

  void multiply(const Expr& step, const Expr& shift) {
    const Factors& factors = operands_.factors;
    const auto input = [&](int row) {
      const Expr few =
          kernel_.let(operands_.left[operands_.rows[row] + shift + kernel_.lane(tile_.depth * factors.per_word())]);
      const Expr words = factors.dot ? kernel_.reinterpret(DType::i32, few) : few;
      std::vector<std::int32_t> repeated;
      for (int lane = 0; lane < lanes_; ++lane) repeated.push_back(lane % tile_.depth);
      return kernel_.shuffle(words, words, repeated);
    };
    std::vector<Expr> held;
    for (int vector = 0; vector < tile_.vectors; ++vector)
      held.push_back(read_weights(kernel_, operands_.panel, step * tile_.columns + vector * lanes_, factors));
    for (int row = 0; row < tile_.rows; ++row) {
      const Expr spread = input(row);
      for (int vector = 0; vector < tile_.vectors; ++vector) {
        kernel_.write(sum(row, vector),
                      factors.multiply_add(kernel_, spread, held[vector], kernel_.read(sum(row, vector))));
      }
    }
  }

  KernelBuilder& kernel_;
  const Tile& tile_;
  const TileOperands& operands_;
  std::vector<Steps> levels_;
  int lanes_;
  std::vector<Register> sums_;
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

Tile choose_tile(const Machine& machine, const TileRequest& request) {
  Tile best{.cost = HUGE_VAL};
  for (int depth = 1; depth <= std::min(request.most_depth, machine.lanes); depth *= 2) {
    for (int vectors = 1; vectors <= 8; ++vectors) {
      // Besides the sums, registers hold one step of weights and one input.
      for (int rows = 1; rows <= request.most_rows && (rows + 1) * vectors + 1 <= machine.registers; ++rows) {
        Tile tile{rows, vectors, depth, vectors * machine.lanes / depth};
        tile.cost = cost_of(tile, request);
        if (tile.cost < best.cost) best = tile;
      }
    }
  }
  return best;
}

Expr read_weights(KernelBuilder& kernel, const Buffer& panel, const Expr& offset, const Factors& factors) {
  const Expr stored = panel[offset + kernel.lane(kernel.machine().lanes)];
  if (!factors.dot) return kernel.let(cast(DType::f32, stored));
  // Pairs of weights that are multiplied in 16 bits are stored in 8.
  return kernel.let(panel.dtype == DType::i16 ? cast(DType::i16, kernel.reinterpret(DType::i8, stored)) : stored);
}

std::vector<std::vector<Sums>> multiply_tile(KernelBuilder& kernel, const Tile& tile, const TileOperands& operands) {
  return TileEmitter(kernel, tile, operands).emit();
}

void store_sums(KernelBuilder& kernel, const std::vector<std::vector<Sums>>& sums, const Buffer& to,
                std::int64_t pitch) {
  for (std::int64_t row = 0; row < std::ssize(sums); ++row) {
    for (const Sums& part : sums[row]) kernel.store(to, row * pitch + part.first + kernel.lane(part.lanes), part.value);
  }
}

}  // namespace isomorph
