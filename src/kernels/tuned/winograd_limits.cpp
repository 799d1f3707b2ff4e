#include "kernels/tuned/winograd_limits.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace isomorph {
namespace {

// The largest errors measured for a 4 x 4 patch, in units of the contract's 1e-4 and of the root of the patch's Q: for
// each unit of a channel's root-mean-square weight, and of the sum of the weights at one tap.
constexpr double error_per_weight = 0.12;
constexpr double error_per_sum = 0.007;

/// So many terms never all meet weak weights by chance.
constexpr double enough_terms = 16;
/// Below this root of Q, a dead filter's error is small beside its bias.
constexpr double most_beside_bias = 0x1p16;

double squared(double x) { return x * x; }
double mean_square(std::span<const float> values) {
  return std::transform_reduce(values.begin(), values.end(), 0.0, std::plus(), squared) /
         static_cast<double>(values.size());
}

/// What is added to each column's sums before anything else reads them; zero where that is not known.
std::vector<double> biases_of(const Problem& problem, const Constants& constants) {
  std::vector<double> biases(problem.column.extent.payload());
  Expr bias;
  const Expr rest = map_nodes(problem.value, [&](const Expr& node) {
    if (bias.defined() || node.op() != Op::add || !node.operand(0).same_as(problem.sum)) return node;
    bias = node.operand(1);
    return variable("biased", node.dtype());
  });
  if (!bias.defined() || bias.op() != Op::load || mentions(rest, problem.sum)) return biases;
  const Tensor* tensor = constants.find(bias.payload());
  for (std::int64_t column = 0; tensor != nullptr && column < std::ssize(biases); ++column) {
    if (const auto at = substitute(bias.operand(0), {{problem.column.at, column}}).as_integer())
      biases[column] = std::abs(tensor->real_at(*at));
  }
  return biases;
}

/// Counts each weight below `weak`, the more the smaller it is.
double weakness(double weight, double weak) { return weight < weak ? squared(1 - (weight / weak)) : 0; }

class Survey {
 public:
  Survey(const Problem& problem, const KnownWeights& known)
      : known_(known),
        channels_(problem.channel.extent.payload()),
        taps_(stepped(stepped({0}, problem.y.taps(), known.y), problem.x.taps(), known.x)),
        // Each phase of a strided convolution sees only part of the patch.
        growth_(1 / std::sqrt(problem.y.stride * problem.x.stride)),
        filter_(channels_ * taps_.size()) {
    limits_.sum_scales.resize(channels_);
    limits_.square_scales.resize(channels_);
    limits_.most_squares = 0x1p100F;
  }

  std::optional<WinogradLimits> run(const std::vector<double>& biases) {
    if (!scale_channels(biases)) return std::nullopt;
    const auto terms = static_cast<double>(live_channels_ * std::ssize(taps_));
    double share = growth_ * std::max(0.7, std::cbrt(terms) / 12);
    for (const auto& [column, size] : live_) share = std::max(share, needed_share(column, size));
    double spread = 0;
    for (const auto& [column, size] : live_) spread = std::max(spread, needed_spread(column, size, share));
    // Inputs after a rectifier reach about twice these, away from the borders.
    if (!(squared(share) <= terms / 25 && spread <= terms / 5)) return std::nullopt;
    limits_.share = static_cast<float>(squared(share));
    limits_.spread = static_cast<float>(spread);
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
    const float* weights = &known_.tensor->elements<float>()[known_.starts[0] + (column * known_.column)];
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
      for (std::int64_t channel = 0; channel < channels_; ++channel) squares[channel] = mean_square(taps_of(channel));
      const double size = std::sqrt(std::reduce(squares.begin(), squares.end()) / static_cast<double>(channels_));
      if (size == 0) continue;
      if (!std::isfinite(size) || std::ranges::all_of(filter_, [](float w) { return w == std::trunc(w); }))
        return false;
      // With scales this many times its weights, the bias covers the error of a filter that training has let die.
      const double per_weight = most_beside_bias * (error_per_weight + (error_per_sum * channels_)) / biases[column];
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

  /// Against an outlier in the filter's strongest channel, or in all channels of a pixel.
  double needed_share(std::int64_t column, double size) {
    read_scaled(column, size);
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

  /// Against a window whose inputs lie where the filter is weak: in some channels, at some taps, or here and there.
  double needed_spread(std::int64_t column, double size, double share) {
    read_scaled(column, size);
    const double weak = growth_ * error_per_weight * std::sqrt(mean_square(filter_)) / share;
    const auto tap_count = static_cast<double>(taps_.size());
    const auto channel_count = static_cast<double>(live_channels_);
    double weak_terms = 0;
    double void_terms = 0;
    double weak_channels = 0;
    std::vector<double> tap_totals(taps_.size());
    for (std::int64_t channel = 0; channel < channels_; ++channel) {
      if (limits_.sum_scales[channel] == 0) continue;
      double total = 0;
      for (std::size_t tap = 0; const float weight : taps_of(channel)) {
        total += std::abs(weight);
        tap_totals[tap++] += std::abs(weight);
        weak_terms += weakness(std::abs(weight), weak);
        void_terms += weakness(std::abs(weight), weak / 8);
      }
      weak_channels += weakness(total / tap_count, weak);
    }
    double weak_taps = 0;
    for (const double total : tap_totals) weak_taps += weakness(total / channel_count, weak);
    constexpr double margin = 1.5;
    return std::max(std::min(margin * weak_terms, enough_terms),
                    margin * std::max({void_terms, weak_channels * tap_count, weak_taps * channel_count}));
  }

  const KnownWeights& known_;
  std::int64_t channels_;
  std::vector<std::int64_t> taps_;  ///< Their offsets.
  double growth_;
  std::vector<float> filter_;
  std::vector<Column> live_;
  std::int64_t live_channels_ = 0;
  WinogradLimits limits_;
};

}  // namespace

std::optional<WinogradLimits> winograd_limits(const Problem& problem, const KnownWeights& known,
                                              const Constants& constants) {
  return Survey(problem, known).run(biases_of(problem, constants));
}

}  // namespace isomorph
