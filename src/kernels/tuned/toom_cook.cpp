// The points are 0, then pairs +p and -p, then infinity if their number is even. With two pairs, p is 1/sqrt(2) and
// sqrt(2), which halves the error of the textbook's 1 and 2.

#include "kernels/tuned/toom_cook.h"
#include "support/integers.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace isomorph {
namespace {

/// More would lose too many digits.
constexpr int most_points = 6;

std::vector<double> pairs_for(int points) {
  return points <= 4 ? std::vector{1.0} : std::vector{std::numbers::sqrt2 / 2, std::numbers::sqrt2};
}

std::vector<double> finite_points(int points) {
  std::vector<double> all{0};
  for (const double point : pairs_for(points)) all.insert(all.end(), {point, -point});
  return all;
}

/// factor * value + rest, where `rest` may be absent.
Expr add_scaled(double factor, const Expr& value, const Expr& rest) {
  const bool is_unit = std::abs(std::abs(factor) - 1) < 1e-12;
  if (!rest.defined()) return is_unit && factor > 0 ? value : value * factor;
  if (is_unit) return factor > 0 ? rest + value : rest - value;
  return fma(value, factor, rest);
}

/// For each point, the product of x - p over the other finite points p, with the window as the powers of x.
std::vector<Expr> evaluate(const std::vector<Expr>& d) {
  const auto points = static_cast<int>(d.size());
  if (points <= 4) {
    std::vector<Expr> result{d[2] - d[0], d[2] + d[1], d[2] - d[1]};
    if (points == 4) result.push_back(d[3] - d[1]);
    return result;
  }
  const std::vector<double> pairs = pairs_for(points);
  const auto all_pairs = [&](int first) { return add_scaled(-2.5, d[first + 2], d[first + 4] + d[first]); };
  std::vector<Expr> result{all_pairs(0)};
  for (const int i : {0, 1}) {
    const double other = pairs[1 - i] * pairs[1 - i];
    const Expr even = add_scaled(-other, d[2], d[4]);
    const Expr odd = add_scaled(-other, d[1], d[3]);
    result.insert(result.end(), {add_scaled(pairs[i], odd, even), add_scaled(-pairs[i], odd, even)});
  }
  if (points == 6) result.push_back(all_pairs(1));
  return result;
}

void interpolate(std::span<const Expr> products, std::vector<Expr>& results) {
  const auto points = static_cast<int>(products.size());
  const std::vector<double> pairs = pairs_for(points);
  results.front() = add_scaled(1, products.front(), results.front());
  if (points % 2 == 0) results.back() = add_scaled(1, products.back(), results.back());
  for (std::size_t pair = 0; pair < pairs.size(); ++pair) {
    const Expr& plus = products[1 + (2 * pair)];
    const Expr& minus = products[2 + (2 * pair)];
    for (std::size_t i = 0; i < results.size(); ++i) {
      results[i] = add_scaled(std::pow(pairs[pair], i), i % 2 == 0 ? plus + minus : plus - minus, results[i]);
    }
  }
}

}  // namespace

ToomCook::ToomCook(int outputs, int taps, int stride)
    : outputs_(outputs), stride_(stride), inputs_(((outputs - 1) * stride) + taps) {
  // With one output there is nothing to save, and each tap is a phase: one plain product.
  const int longest = outputs == 1 ? 1 : most_points + 1 - outputs;
  for (int residue = 0; residue < std::min(stride, taps); ++residue) {
    for (int first = residue; first < taps; first += longest * stride) {
      phases_.push_back({first, std::min<int>(longest, ceil_div(taps - first, stride))});
    }
  }
  for (const Phase& phase : phases_) {
    const auto add_weight = [&](int uses) -> std::vector<double>& {
      weight_of_.insert(weight_of_.end(), uses, std::ssize(weights_));
      return weights_.emplace_back(taps, 0.0);
    };
    if (phase.taps == 1) {
      add_weight(outputs)[phase.first_tap] = 1;
      continue;
    }
    const std::vector<double> finite = finite_points(points(phase));
    for (const double point : finite) {
      double spread = 1;
      for (const double other : finite) spread *= other == point ? 1 : point - other;
      std::vector<double>& weight = add_weight(1);
      for (int tap = 0; tap < phase.taps; ++tap)
        weight[phase.first_tap + (tap * stride)] = std::pow(point, tap) / spread;
    }
    if (points(phase) % 2 == 0) add_weight(1)[phase.first_tap + ((phase.taps - 1) * stride)] = 1;
  }
}

Expr ToomCook::weight_of(const Expr& product) const {
  Expr weight = product;
  for (int i = 1; i < products(); ++i) {
    if (weight_of_[i] == weight_of_[i - 1]) weight = weight - select(product >= i, 1, 0);
  }
  return weight;
}

std::vector<Expr> ToomCook::input(const std::vector<Expr>& window) const {
  std::vector<Expr> result;
  for (const Phase& phase : phases_) {
    std::vector<Expr> samples;
    for (int i = 0; i < points(phase); ++i) samples.push_back(window[phase.first_tap + (i * stride_)]);
    std::ranges::copy(phase.taps == 1 ? samples : evaluate(samples), std::back_inserter(result));
  }
  return result;
}

std::vector<Expr> ToomCook::output(const std::vector<Expr>& products) const {
  std::vector<Expr> results(outputs_);
  std::span<const Expr> rest(products);
  for (const Phase& phase : phases_) {
    if (phase.taps > 1) {
      interpolate(rest.first(points(phase)), results);
    } else {
      for (int i = 0; i < outputs_; ++i) results[i] = add_scaled(1, rest[i], results[i]);
    }
    rest = rest.subspan(points(phase));
  }
  return results;
}

}  // namespace isomorph
