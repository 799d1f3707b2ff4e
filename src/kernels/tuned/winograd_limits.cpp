#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "kernels/tuned/winograd_guard.h"

namespace isomorph {
namespace {

// The largest errors measured for a 4 x 4 patch, in units of the contract's 1e-4 and of the root of the patch's Q: for
// each unit of a channel's root-mean-square weight, and of the sum of the weights at one tap.
constexpr double error_per_weight = 0.12;
constexpr double error_per_sum = 0.007;
/// Likewise for a filter's root-mean-square weight, where Q is spread over many elements.
constexpr double error_when_spread = 0.04;

/// Below this root of Q, a dead filter's error is small beside its bias.
constexpr double most_beside_bias = 0x1p14;

double squared(double x) { return x * x; }
double mean_square(std::span<const float> values) {
  return std::transform_reduce(values.begin(), values.end(), 0.0, std::plus(), squared) /
         static_cast<double>(values.size());
}

/// The net constant that is added to each column's sums before anything else reads them, in the sums' units.
std::vector<double> biases_of(const Problem& problem, const Constants& constants) {
  std::vector<double> biases(problem.column.extent.payload());
  std::vector<double> gains(biases.size(), 1);
  for (Expr rest = problem.value, sum = problem.sum;;) {
    Expr step;
    const Expr after = variable("after", DType::f32);
    rest = map_nodes(rest, [&](const Expr& node) {
      const bool is_affine = node.op() == Op::add || node.op() == Op::subtract || node.op() == Op::multiply;
      if (step.defined() || !is_affine || !node.operand(0).same_as(sum) || node.operand(1).op() != Op::load)
        return node;
      step = node;
      return after;
    });
    const Tensor* terms = step.defined() && !mentions(rest, sum) ? constants.find(step.operand(1).payload()) : nullptr;
    if (terms == nullptr) return biases;
    for (std::int64_t column = 0; column < std::ssize(biases); ++column) {
      const auto at = substitute(step.operand(1).operand(0), {{problem.column.at, column}}).as_integer();
      if (!at) return biases;
      const double term = terms->real_at(*at) * (step.op() == Op::subtract ? -1 : 1);
      step.op() == Op::multiply ? gains[column] *= term : biases[column] += term / gains[column];
    }
    sum = after;
  }
}

/// Whole numbers, or a few bits of them times a power of two, are there to give exact sums.
bool is_whole(std::span<const float> weights) {
  const float largest = std::abs(std::ranges::max(weights, {}, [](float weight) { return std::abs(weight); }));
  const double scale = std::max(1.0, std::ldexp(1, 7 - std::ilogb(largest)));
  return std::ranges::all_of(weights, [&](float weight) { return weight * scale == std::trunc(weight * scale); });
}

class Survey {
 public:
  Survey(const Problem& problem, const Constants& constants) : problem_(problem), known_(problem, constants) {}

  std::optional<WinogradLimits> run(const std::vector<double>& biases) {
    if (!scale_channels(biases)) return std::nullopt;
    const auto terms = static_cast<double>(live_channels_ * std::ssize(taps_));
    std::vector<double> shares;
    std::vector<double> scores;
    for (const auto& [column, size] : live_) {
      read_scaled(column, size);
      shares.push_back(needed_share());
      scores.push_back(needed_score());
    }
    // Inputs after a rectifier reach about these, away from the borders.
    const double share = std::ranges::max(shares);
    const double score = std::ranges::max(scores);
    if (!(share <= 0.2 * std::sqrt(terms) && score <= 0.035 * terms * std::sqrt(terms))) return std::nullopt;
    limits_.enough_spread = static_cast<float>(score / share);
    limits_.least_scores.resize(biases.size());
    for (std::size_t i = 0; i < live_.size(); ++i)
      limits_.least_scores[live_[i].number] = static_cast<float>(std::max(scores[i], shares[i] * score / share));
    return limits_;
  }

 private:
  struct Column {
    std::int64_t number;
    double size;  ///< The root mean square of its weights.
  };

  std::span<float> taps_of(std::int64_t channel) {
    return std::span(filter_).subspan(channel * taps_.size(), taps_.size());
  }

  /// Fills `filter_`, as [channel][tap], with each weight times `factor(channel)`.
  void read(std::int64_t column, const auto& factor) {
    const float* weights = &known_.tensor.elements<float>()[known_.starts[0] + (column * known_.column)];
    for (std::int64_t channel = 0; channel < channels_; ++channel) {
      const double scale = factor(channel);
      std::ranges::transform(taps_, taps_of(channel).begin(), [&](std::int64_t tap) {
        return static_cast<float>(weights[tap + (channel * known_.channel)] * scale);
      });
    }
  }

  /// So that weights of every filter and channel are about 1.
  void read_scaled(std::int64_t column, double size) {
    read(column, [&](std::int64_t channel) {
      const double scale = limits_.square_scales[channel];
      return scale > 0 ? 1 / (size * scale) : 0;
    });
  }

  /// Finds each channel's usual weight, relative to its filter's. False for weights that are whole or not finite.
  bool scale_channels(const std::vector<double>& biases) {
    std::vector<double> usual(channels_);
    std::vector<double> for_dead_filters(channels_);
    std::vector<double> squares(channels_);
    for (std::int64_t column = 0; column < std::ssize(biases); ++column) {
      read(column, [](std::int64_t) { return 1; });
      for (std::int64_t channel = 0; channel < channels_; ++channel) {
        // Transformed weights are flushed, so smaller ones err as if they were this large.
        const double square = mean_square(taps_of(channel));
        squares[channel] = square > 0 ? square + squared(0x1p-108) : square;
      }
      const double size = std::sqrt(std::reduce(squares.begin(), squares.end()) / static_cast<double>(channels_));
      if (size == 0) continue;
      if (!std::isfinite(size) || is_whole(filter_)) return false;
      // With scales this many times its weights, the bias covers the error of a filter that training has let die.
      const double per_weight =
          most_beside_bias * (error_per_weight + (error_per_sum * channels_)) / std::abs(biases[column]);
      const bool is_dead = per_weight * std::sqrt(std::ranges::max(squares)) < 0x1p-3;
      for (std::int64_t channel = 0; channel < channels_; ++channel) {
        if (is_dead) {
          for_dead_filters[channel] = std::max(for_dead_filters[channel], per_weight * std::sqrt(squares[channel]));
        } else {
          usual[channel] += squares[channel] / squared(size);
        }
      }
      if (is_dead) {
        limits_.most_squares = static_cast<float>(squared(most_beside_bias));
      } else {
        live_.push_back({column, size});
      }
    }
    if (live_.empty()) return false;
    for (double& scale : usual) scale = std::sqrt(scale / static_cast<double>(live_.size()));
    std::vector<double> sorted = usual;
    std::ranges::nth_element(sorted, sorted.begin() + (channels_ / 2));
    for (std::int64_t channel = 0; channel < channels_; ++channel) {
      const auto scale = static_cast<float>(std::max(usual[channel], for_dead_filters[channel]));
      limits_.square_scales[channel] = scale;
      // What is left of a dead channel's weights is too uneven to count on.
      const bool counts = usual[channel] > sorted[channels_ / 2] / 64 && usual[channel] >= for_dead_filters[channel];
      limits_.sum_scales[channel] = counts ? scale : 0;
      live_channels_ += counts ? 1 : 0;
    }
    return live_channels_ > 0;
  }

  /// The least S over the root of the patch's Q, against an outlier in the filter's strongest channel or in all
  /// channels of a pixel.
  double needed_share() {
    double strongest = 0;
    double total = 0;
    std::vector<float> tap_sums(taps_.size());
    for (std::int64_t channel = 0; channel < channels_; ++channel) {
      const std::span<const float> weights = taps_of(channel);
      strongest = std::max(strongest, mean_square(weights));
      std::ranges::transform(tap_sums, weights, tap_sums.begin(), std::plus());
      if (limits_.sum_scales[channel] == 0) continue;
      for (const float weight : weights) total += std::abs(weight);
    }
    const double error =
        std::max(error_per_weight * std::sqrt(strongest), error_per_sum * std::sqrt(mean_square(tap_sums)));
    return growth_ * error * static_cast<double>(live_channels_ * std::ssize(taps_)) / total;
  }

  /// The least score, against a window whose n inputs meet just the filter's n weakest weights. Its score is then at
  /// most n^1.5, and its terms add up to S / n times those weights' total.
  double needed_score() {
    // Weights are counted by their leading bits, which spares sorting them.
    constexpr unsigned dropped_bits = 20;
    std::array<std::int32_t, 1U << (31 - dropped_bits)> counts{};
    for (std::int64_t channel = 0; channel < channels_; ++channel) {
      if (limits_.sum_scales[channel] == 0) continue;
      for (const float weight : taps_of(channel))
        ++counts.at(std::bit_cast<std::uint32_t>(std::abs(weight)) >> dropped_bits);
    }
    const double error = growth_ * error_when_spread * std::sqrt(mean_square(filter_));
    double needed = 0;
    double count = 0;
    double total = 0;
    for (std::uint32_t bits = 0; bits < counts.size(); ++bits) {
      if (counts.at(bits) == 0) continue;
      count += counts.at(bits);
      total += counts.at(bits) * double{std::bit_cast<float>((bits << dropped_bits) | (1U << (dropped_bits - 1)))};
      // With one more input, the score of the next count is out of reach.
      needed = std::max(needed, std::min(error * squared(count) / total, (count + 1) * std::sqrt(count + 1)));
    }
    return needed;
  }

  const Problem& problem_;
  KnownWeights known_;
  std::int64_t channels_ = problem_.channel.extent.payload();
  /// Their offsets.
  std::vector<std::int64_t> taps_ = stepped(stepped({0}, problem_.y.taps(), known_.y), problem_.x.taps(), known_.x);
  /// Each phase of a strided convolution sees only part of the patch.
  double growth_ = 1 / std::sqrt(problem_.y.stride * problem_.x.stride);
  std::vector<float> filter_ = std::vector<float>(channels_ * taps_.size());
  std::vector<Column> live_;
  std::int64_t live_channels_ = 0;
  WinogradLimits limits_{.sum_scales = std::vector<float>(channels_),
                         .square_scales = std::vector<float>(channels_),
                         .most_squares = 0x1p100F};
};

}  // namespace

std::optional<WinogradLimits> winograd_limits(const Problem& problem, const Constants& constants) {
  return Survey(problem, constants).run(biases_of(problem, constants));
}

}  // namespace isomorph
