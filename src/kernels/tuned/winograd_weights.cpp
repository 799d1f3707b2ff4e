#include "kernels/tuned/winograd_weights.h"

#include <algorithm>
#include <cmath>

#include "kernels/tuned/panels.h"

namespace isomorph {

void WinogradWeights::lay_out() {
  const Tensor taps = KnownWeights::to_pack(problem_, kernel_.constants()).packed(problem_, tile_);
  // Flushed and packed, the taps may fit 16 bits where the plan did not expect it, and has let stages divide the
  // points.
  taps_ = kernel_.constants().add(is_narrow_ ? in_fewest_bits(taps, kernel_.machine()) : taps);
  points_ = are_made_by_tasks() ? kernel_.scratch(size_) : kernel_.constants().add(transform(taps));
  if (are_made_by_tasks()) row_ = kernel_.scratch(size_ * problem_.x.taps());
}

Tensor WinogradWeights::transform(const Tensor& taps) const {
  const std::int64_t panels = taps.shape()[1];
  const std::int64_t x_taps = problem_.x.taps();
  Tensor points =
      Tensor::allocate(DType::f32, {panels, std::ssize(down_.weights()), std::ssize(across_.weights()), size_});
  float* to = points.mutable_elements<float>().data();
  std::vector<double> sums(size_);
  for (std::int64_t panel = 0; panel < panels; ++panel) {
    const float* from = &taps.elements<float>()[panel * tap_count() * size_];
    for (const std::vector<double>& down : down_.weights()) {
      for (const std::vector<double>& across : across_.weights()) {
        std::ranges::fill(sums, 0);
        for (std::int64_t tap = 0; tap < tap_count(); ++tap) {
          const double factor = down[tap / x_taps] * across[tap % x_taps];
          for (std::int64_t i = 0; i < size_ && factor != 0; ++i) sums[i] += factor * from[(tap * size_) + i];
        }
        to = std::ranges::transform(sums, to, [](double sum) { return static_cast<float>(sum); }).out;
      }
    }
  }
  return problem_.flushed(points);
}

Buffer WinogradWeights::factors_of(const ToomCook& transform) const {
  std::vector<float> factors;
  for (const std::vector<double>& weight : transform.weights())
    factors.insert(factors.end(), weight.begin(), weight.end());
  return table_of(kernel_, factors);
}

void WinogradWeights::combine(const Buffer& to, const Buffer& from, const Buffer& factors, std::int64_t taps,
                              std::int64_t count) const {
  const auto held = unrolled(taps, [&](int tap) { return kernel_.let(factors[tap]); });
  kernel_.for_vectors(count, 2 * kernel_.machine().lanes, [&](const Expr& i) {
    Expr sum = held[0] * cast(DType::f32, from[i]);
    for (std::int64_t tap = 1; tap < taps; ++tap) sum = fma(held[tap], cast(DType::f32, from[i + tap * count]), sum);
    kernel_.store(to, i, sum);
  });
}

void WinogradWeights::prepare_row(const Expr& panel, const Expr& y) const {
  if (!are_made_by_tasks()) return;
  kernel_.branch(y == 0 || down_.weight_of(y) != down_.weight_of(y - 1), [&] {
    const std::int64_t taps = problem_.y.taps();
    combine(row_, plain(panel), factors_of(down_).from(down_.weight_of(y) * taps), taps, problem_.x.taps() * size_);
  });
}

Buffer WinogradWeights::at(const Expr& panel, const Expr& y, const Expr& x) const {
  if (!are_made_by_tasks()) {
    const Expr row = panel * std::ssize(down_.weights()) + down_.weight_of(y);
    return points_.from(kernel_.let(row * std::ssize(across_.weights()) + across_.weight_of(x)) * size_);
  }
  // A point whose weight is just one of the taps reads that in place.
  const Expr weight = kernel_.let(across_.weight_of(x));
  Expr start = points_.start;
  for (int number = 0; const std::vector<double>& factors : across_.weights()) {
    const auto tap = std::ranges::find_if(factors, [](double factor) { return std::abs(factor - 1) < 1e-12; });
    if (tap != factors.end() && std::ranges::count(factors, 0.0) + 1 == std::ssize(factors)) {
      start = select(weight == number, row_.start + (tap - factors.begin()) * size_, start);
    }
    ++number;
  }
  start = kernel_.let(start);
  kernel_.branch(start == points_.start && (x == 0 || weight != across_.weight_of(x - 1)), [&] {
    const std::int64_t taps = problem_.x.taps();
    combine(points_, row_, factors_of(across_).from(weight * taps), taps, size_);
  });
  return {.start = start};
}

Stream WinogradWeights::upcoming(const Expr& panel, const Expr& point, const Buffer& present,
                                 std::int64_t tiles) const {
  const std::int64_t panels = ceil_div(problem_.column.extent.payload(), tile_.columns);
  if (!are_made_by_tasks()) {
    const std::int64_t count = panels * std::ssize(down_.weights()) * std::ssize(across_.weights());
    const Expr next = kernel_.let(next_in_turn((present.start - points_.start) / size_, count));
    return spread_stream(kernel_, points_.from(next * size_), tile_, tiles);
  }
  const std::int64_t shares = ceil_div(tiles * down_.products() * across_.products(), tap_count());
  const Stream next = spread_stream(kernel_, plain(kernel_.let(next_in_turn(panel, panels))), tile_, shares);
  return next.after(point * tiles * problem_.channel.extent);
}

}  // namespace isomorph
