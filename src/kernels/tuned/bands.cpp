#include "kernels/tuned/bands.h"

#include <algorithm>
#include <cmath>

namespace isomorph {
namespace {

/// With an even number of bands, a cut in the middle of the work prepares none twice.
Expr even_unless_one(const Expr& count) { return min(count + count % 2, count * 2 - 1); }

/// Among heights near `wanted`, the one whose bands have the fewest runs, in all and in the larger half.
std::int64_t best_band_rows(std::int64_t height, std::int64_t width, std::int64_t wanted, std::int64_t multiple) {
  if (wanted >= height) return std::max<std::int64_t>(height, 1);
  std::int64_t best = wanted;
  double least = HUGE_VAL;
  for (std::int64_t rows = std::min(height, wanted + (wanted / 4) + 1); rows > wanted / 2; --rows) {
    const auto runs = [&](std::int64_t count) { return ceil_div(count * width, multiple); };
    const std::int64_t bands = ceil_div(height, rows);
    const std::int64_t all_runs = (height / rows * runs(rows)) + runs(height % rows);
    const auto total = static_cast<double>(all_runs);
    const double first_half = 0.5 * static_cast<double>(bands * runs(rows));
    // The last term breaks ties toward tall bands.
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

Band Bands::at(KernelBuilder& kernel, const Index& position) const {
  const Expr& row = position.end()[-2];
  const Expr& column = position.back();
  return {row * band_rows, column * band_width, kernel.let(piece_of(height, band_rows, row)),
          kernel.let(piece_of(width, band_width, column))};
}

TaskGrid Bands::grid(Shape outer, std::int64_t pixels) const {
  const auto slices = [*this, pixels](const Index& position) {
    return ceil_div(piece_of(height, band_rows, position.end()[-2]) * piece_of(width, band_width, position.back()),
                    pixels);
  };
  return {std::move(outer), {down, across}, slices};
}

Band Bands::after(KernelBuilder& kernel, const Band& band) const {
  const Expr wraps = across.is(1) ? boolean(true) : band.x + band_width >= width;
  return {kernel.let(select(wraps, band.y + band_rows, band.y)), kernel.let(select(wraps, 0, band.x + band_width)),
          band_rows, band_width};
}

Band bounds_of(KernelBuilder& kernel, const Band& band, const Span& pixels) {
  if (band.rows.is(1)) return {0, pixels.first, 1, kernel.let(pixels.limit - pixels.first)};
  const Expr top = kernel.let(pixels.first / band.width);
  return {top, 0, kernel.let(ceil_div(pixels.limit, band.width) - top), band.width};
}

void for_rows(KernelBuilder& kernel, const Band& band, const Span& pixels,
              const std::function<void(const Expr&, const Span&)>& body) {
  const Band bounds = bounds_of(kernel, band, pixels);
  for_span(kernel, band.rows, {bounds.y, bounds.y + bounds.rows}, [&](const Expr& row) {
    const Expr start = row * band.width;
    body(row, {kernel.let(max(pixels.first - start, 0)), kernel.let(min(pixels.limit - start, band.width))});
  });
}

PixelFinder pixel_finder(KernelBuilder& kernel, const Band& band) {
  if (band.rows.is(1)) return [](const Expr& pixel) { return std::pair(Expr(0), pixel); };
  // Bands are small, so a multiply and a shift divide exactly.
  constexpr int reciprocal_bits = 32;
  const Expr reciprocal = kernel.let((std::int64_t{1} << reciprocal_bits) / band.width + 1);
  return [=, &kernel](const Expr& pixel) {
    const Expr row = kernel.let((pixel * reciprocal) >> reciprocal_bits);
    return std::pair(row, pixel - row * band.width);
  };
}

}  // namespace isomorph
