#include "kernels/tuned/problem.h"

#include <algorithm>
#include <cmath>

namespace isomorph {

Shape Problem::outer_extents() const {
  Shape extents;
  for (const Axis& axis : outer) extents.push_back(axis.extent);
  return extents;
}

Problem Problem::at(const Index& outer_position) const {
  Substitution fixed;
  for (std::size_t i = 0; i < outer.size(); ++i) fixed.emplace_back(outer[i].at, outer_position[i]);
  Problem part = *this;
  part.outer.clear();
  for (Expr* formula : {&part.input, &part.weight, &part.offset, &part.value}) *formula = substitute(*formula, fixed);
  return part;
}

Expr Problem::input_at(const Expr& row, const Expr& position, const Expr& channels) const {
  return substitute(input,
                    {{y.source.at, row}, {x.source.at, position}, {channel.at, channels}, {column.at, channels}});
}

void Problem::finish(KernelBuilder& kernel, const Expr& row, const Expr& position, const Expr& columns,
                     const Expr& total) const {
  const Substitution here{{y.result.at, row}, {x.result.at, position}, {column.at, columns}, {sum, total}};
  kernel.store(target, substitute(offset, here), substitute(value, here));
}

std::vector<std::int64_t> stepped(const std::vector<std::int64_t>& offsets, std::int64_t count, std::int64_t stride) {
  std::vector<std::int64_t> finer;
  for (const std::int64_t offset : offsets) {
    for (std::int64_t i = 0; i < count; ++i) finer.push_back(offset + (i * stride));
  }
  return finer;
}

KnownWeights::KnownWeights(const Problem& problem, const Constants& constants) {
  if (problem.weight.op() != Op::load) return;
  Expr rest = problem.weight.operand(0);
  const auto take_stride = [&](const Axis& axis) {
    const std::int64_t stride = coefficient_of(rest, axis.at).value_or(0).as_integer().value_or(0);
    if (axis.extent.as_integer()) rest = rest - axis.at * stride;
    return stride;
  };
  y = take_stride(problem.y.tap);
  x = take_stride(problem.x.tap);
  channel = take_stride(problem.channel);
  column = take_stride(problem.column);
  starts = {0};
  for (const Axis& axis : problem.outer) {
    if (!mentions(rest, axis.at)) continue;
    const std::int64_t stride = take_stride(axis);
    starts = stepped(starts, axis.extent.as_integer().value_or(0), stride);
  }
  if (!rest.as_integer() || !problem.channel.extent.as_integer() || !problem.column.extent.as_integer()) return;
  for (std::int64_t& start : starts) start += rest.payload();
  tensor = constants.find(problem.weight.payload());
}

Expr KnownWeights::set_at(const Problem& problem, const Index& outer_position) {
  Expr set = 0;
  for (std::size_t i = 0; i < problem.outer.size(); ++i) {
    if (mentions(problem.weight, problem.outer[i].at)) set = set * problem.outer[i].extent + outer_position[i];
  }
  return set;
}

Problem with_adjacent_columns(Problem problem, Constants& constants) {
  const KnownWeights known(problem, constants);
  if (known.tensor == nullptr || known.starts.size() != 1) return problem;
  const std::int64_t channels = problem.channel.extent.payload();
  const std::int64_t columns = problem.column.extent.payload();
  const std::int64_t pitch = (columns + 15) / 16 * 16;
  Tensor packed = Tensor::zeros(known.tensor->dtype(), {problem.y.taps(), problem.x.taps(), channels, pitch});
  const int size = size_of(packed.dtype());
  std::byte* row = packed.mutable_data();
  for (std::int64_t y = 0; y < problem.y.taps(); ++y) {
    for (std::int64_t x = 0; x < problem.x.taps(); ++x) {
      for (std::int64_t channel = 0; channel < channels; ++channel, row += pitch * size) {
        const std::int64_t first = known.starts[0] + (y * known.y) + (x * known.x) + (channel * known.channel);
        for (std::int64_t column = 0; column < columns; ++column) {
          std::copy_n(&known.tensor->bytes()[(first + (column * known.column)) * size], size, row + (column * size));
        }
      }
    }
  }
  const Expr tap = problem.y.tap.at * problem.x.taps() + problem.x.tap.at;
  problem.weight = constants.add(packed)[(tap * channels + problem.channel.at) * pitch + problem.column.at];
  return problem;
}

namespace {

/// Two threads share an even number of bands equally.
Expr even_unless_one(const Expr& count) { return min(count + count % 2, count * 2 - 1); }

/// Among heights near `wanted`, the one whose bands keep the busier of two threads on the fewest runs.
std::int64_t best_band_rows(std::int64_t height, std::int64_t width, std::int64_t wanted, std::int64_t multiple) {
  if (wanted >= height) return std::max<std::int64_t>(height, 1);
  std::int64_t best = wanted;
  double least = HUGE_VAL;
  for (std::int64_t rows = std::min(height, wanted + (wanted / 4) + 1); rows > wanted / 2; --rows) {
    const auto runs = [&](std::int64_t count) { return ((count * width) + multiple - 1) / multiple; };
    const std::int64_t bands = (height + rows - 1) / rows;
    const std::int64_t all_runs = (height / rows * runs(rows)) + runs(height % rows);
    const auto total = static_cast<double>(all_runs);
    const double first_half = 0.5 * static_cast<double>(bands * runs(rows));
    const double cost = total + first_half + (0.01 * total * static_cast<double>(wanted) / static_cast<double>(rows));
    if (cost < least) std::tie(least, best) = std::pair(cost, rows);
  }
  return best;
}

}  // namespace

Bands::Bands(const Expr& height, const Expr& width, std::int64_t pixels, std::int64_t multiple, std::int64_t widest)
    : height(height), width(width) {
  const Expr pieces = max(ceil_div(width, widest), 1);
  band_width = max(min(ceil_div(ceil_div(width, even_unless_one(pieces)), multiple) * multiple, width), 1);
  const Expr wanted = max(pixels / band_width, 1);
  if (height.as_integer() && wanted.as_integer() && band_width.as_integer()) {
    band_rows = best_band_rows(height.payload(), band_width.payload(), wanted.payload(), multiple);
  } else {
    band_rows = height.is(1) ? 1 : max(ceil_div(height, even_unless_one(max(ceil_div(height, wanted), 1))), 1);
  }
  down = ceil_div(height, band_rows);
  across = ceil_div(width, band_width);
}

Band Bands::at(KernelBuilder& kernel, const Expr& row, const Expr& column) const {
  const auto part = [&](const Expr& whole, const Expr& size, const Expr& number) {
    if (size.is(1) || (whole % size).is(0)) return size;
    return kernel.let(min(size, whole - number * size));
  };
  return {row * band_rows, column * band_width, part(height, band_rows, row), part(width, band_width, column)};
}

Band Bands::after(KernelBuilder& kernel, const Band& band) const {
  const Expr wraps = across.is(1) ? boolean(true) : band.x + band_width >= width;
  return {kernel.let(select(wraps, band.y + band_rows, band.y)), kernel.let(select(wraps, 0, band.x + band_width)),
          band_rows, band_width};
}

namespace {
constexpr int reciprocal_bits = 32;
}

PixelFinder::PixelFinder(KernelBuilder& kernel, const Band& band) : kernel_(kernel), width_(band.width) {
  // Bands are small, so a multiply and a shift divide exactly.
  if (!band.rows.is(1)) reciprocal_ = kernel.let((std::int64_t{1} << reciprocal_bits) / width_ + 1);
}

std::pair<Expr, Expr> PixelFinder::operator()(const Expr& pixel) const {
  if (!reciprocal_.defined()) return {0, pixel};
  const Expr row = kernel_.let((pixel * reciprocal_) >> reciprocal_bits);
  return {row, pixel - row * width_};
}

}  // namespace isomorph
