#include "kernels/tuned/borders.h"

#include <algorithm>

namespace isomorph {
namespace {

/// One direction of a band.
struct Range {
  const Slide& slide;
  std::int64_t start;
  std::int64_t size;
  std::int64_t reach = slide.reach(1).payload();

  std::int64_t first_input(std::int64_t at) const { return ((start + at) * slide.stride) - slide.pad.payload(); }
  bool starts_outside(std::int64_t at) const { return first_input(at) < 0; }
  bool ends_outside(std::int64_t at) const { return first_input(at) + reach > slide.source.extent.payload(); }
};

/// Goes around clockwise, so that a corner which one border cannot use may complete a tile of the next.
void order_band(const Range& y, const Range& x, int tile_rows, std::int32_t* order) {
  std::vector<bool> is_placed(y.size * x.size);
  const auto place = [&](const std::vector<std::int64_t>& pixels, std::size_t multiple) {
    for (const std::int64_t pixel : std::span(pixels).first(pixels.size() / multiple * multiple)) {
      *order++ = static_cast<std::int32_t>(pixel);
      is_placed[pixel] = true;
    }
  };
  const auto free_pixels = [&](const std::function<bool(std::int64_t, std::int64_t)>& is_wanted, bool backward) {
    std::vector<std::int64_t> pixels;
    for (std::int64_t pixel = 0; pixel < y.size * x.size; ++pixel) {
      if (!is_placed[pixel] && is_wanted(pixel / x.size, pixel % x.size)) pixels.push_back(pixel);
    }
    if (backward) std::ranges::reverse(pixels);
    return pixels;
  };
  place(free_pixels([&](std::int64_t row, std::int64_t) { return y.starts_outside(row); }, false), tile_rows);
  place(free_pixels([&](std::int64_t, std::int64_t at) { return x.ends_outside(at); }, false), tile_rows);
  place(free_pixels([&](std::int64_t row, std::int64_t) { return y.ends_outside(row); }, true), tile_rows);
  place(free_pixels([&](std::int64_t, std::int64_t at) { return x.starts_outside(at); }, true), tile_rows);
  place(free_pixels([](std::int64_t, std::int64_t) { return true; }, false), 1);
}

/// Cuts `count` results from `start` on wherever a tap enters or leaves the image. `body` gets a start and a count.
void for_stretches(KernelBuilder& kernel, const Slide& slide, const Expr& start, const Expr& count,
                   const std::function<void(const Expr&, const Expr&)>& body) {
  if (!slide.is_padded()) return body(start, count);
  const Expr end = kernel.let(start + count);
  const Register next = kernel.declare(start, 1);
  kernel.loop(2 * slide.taps() + 1, [&](const Expr&) {
    const Expr from = kernel.read(next);
    kernel.branch(from < end, [&] {
      const LiveTaps live(kernel, slide, from, from);
      // The first result at which the tap before `tap` reads `position` or beyond.
      const auto reaches = [&](const Expr& tap, const Expr& position) {
        return select(tap > 0, ceil_div(position + slide.pad - (tap - 1) * slide.dilation, slide.stride), end);
      };
      const Expr to = kernel.let(min(min(reaches(live.first, 0), reaches(live.limit, slide.source.extent)), end));
      kernel.write(next, to);
      body(from, kernel.let(to - from));
    });
  });
}

}  // namespace

double live_share(const Slide& slide) {
  if (!slide.is_padded()) return 1;
  const double results = estimate(slide.result.extent);
  const double source = estimate(slide.source.extent);
  const auto stride = static_cast<double>(slide.stride);
  double live = 0;
  for (std::int64_t tap = 0; tap < slide.taps(); ++tap) {
    const double before = estimate(slide.pad) - static_cast<double>(tap * slide.dilation);
    live += std::clamp((source + before) / stride, 0.0, results) - std::clamp(before / stride, 0.0, results);
  }
  return live / std::max(1.0, results * static_cast<double>(slide.taps()));
}

void for_like_taps(KernelBuilder& kernel, const Problem& problem, const Band& band,
                   const std::function<void(const Band&)>& body) {
  for_stretches(kernel, problem.y, band.y, band.rows, [&](const Expr& y, const Expr& rows) {
    for_stretches(kernel, problem.x, band.x, band.width,
                  [&](const Expr& x, const Expr& width) { body({y, x, rows, width}); });
  });
}

LiveTaps::LiveTaps(KernelBuilder& kernel, const Slide& slide, const Expr& low, const Expr& high) : LiveTaps(slide) {
  if (!slide.is_padded()) return;
  first = kernel.let(clamp(ceil_div(slide.pad - high * slide.stride, slide.dilation), 0, slide.taps()));
  limit = min(ceil_div(slide.source.extent + slide.pad - low * slide.stride, slide.dilation), slide.taps());
}

std::optional<Tensor> borders_first(const Problem& problem, const Bands& bands, int tile_rows) {
  for (const Slide* slide : {&problem.y, &problem.x}) {
    for (const Expr* size : {&slide->result.extent, &slide->source.extent, &slide->pad}) {
      if (!size->as_integer()) return std::nullopt;
    }
  }
  constexpr std::int64_t most_pixels = 1 << 14;  // Few of a larger image's lie along its borders.
  if (bands.height.payload() * bands.width.payload() > most_pixels) return std::nullopt;
  const std::int64_t rows = bands.band_rows.payload();
  const std::int64_t width = bands.band_width.payload();
  Tensor orders = Tensor::zeros(DType::i32, {bands.down.payload(), bands.across.payload(), rows * width});
  std::int32_t* order = orders.mutable_elements<std::int32_t>().data();
  for (std::int64_t top = 0; top < bands.height.payload(); top += rows) {
    for (std::int64_t left = 0; left < bands.width.payload(); left += width, order += rows * width) {
      order_band({problem.y, top, std::min(rows, bands.height.payload() - top)},
                 {problem.x, left, std::min(width, bands.width.payload() - left)}, tile_rows, order);
    }
  }
  return orders;
}

}  // namespace isomorph
