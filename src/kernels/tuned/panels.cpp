#include "kernels/tuned/panels.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "ir/rewrite_log.h"
#include "kernels/loop_nest.h"
#include "ops/layers.h"

namespace isomorph {
namespace {

std::uint16_t bf16_bits(float weight) { return std::bit_cast<std::uint32_t>(weight) >> 16U; }

std::uint16_t f16_bits(float weight) {
  const std::uint32_t sign = std::signbit(weight) ? 0x8000 : 0;
  const float size = std::abs(weight);
  if (size < 0x1p-14F) return sign | static_cast<std::uint32_t>(size * 0x1p24F);
  return sign | (std::bit_cast<std::uint32_t>(size * 0x1p-112F) >> 13U);
}

}  // namespace

double with_weight_traffic(double multiply_adds, double count, const Machine& machine) {
  const double bytes_per_multiply_add = 3.0 * machine.lanes / 16;
  const double traffic = sizeof(float) * count / bytes_per_multiply_add;
  return std::max(multiply_adds, traffic) + (0.25 * std::min(multiply_adds, traffic));
}

bool streams_from_memory(double count, const Machine& machine) {
  return count * sizeof(float) > static_cast<double>(machine.l2_bytes) / 8;
}

Tensor in_fewest_bits(const Tensor& weights, const Machine& machine) {
  const DType dtype = storage_for(weights.elements<float>(), machine.converts_f16);
  if (dtype == DType::f32 || !may_rewrite<"narrow-weights">()) return weights;
  Tensor narrow = Tensor::allocate(dtype, weights.shape());
  std::ranges::transform(weights.elements<float>(), narrow.mutable_elements<std::uint16_t>().begin(),
                         dtype == DType::f16 ? f16_bits : bf16_bits);
  return narrow;
}

void Panels::lay_out() {
  const auto known = KnownWeights::to_pack(problem_, kernel_.constants());
  if (!known.tensor) {
    buffer_ = kernel_.scratch(problem_.length() * tile_.columns,
                              problem_.step.is_narrow() ? DType::i32 : problem_.step.weight);
    if (needs_totals()) totals_ = kernel_.scratch(tile_.columns, DType::i32);
    return;
  }
  const Tensor packed = pack(known);
  known.tensor.release_pages();
  if (packed.dtype() == DType::f16 || packed.dtype() == DType::bf16) note_choice<"narrow-weights">();
  buffer_ = kernel_.constants().add(packed);
  if (needs_totals()) totals_ = kernel_.constants().add(totals_of(packed));
}

Tensor Panels::pack(const KnownWeights& known) const {
  const int per_word = problem_.step.per_word();
  std::vector<std::int64_t> rows{0};
  std::vector<std::int64_t> channels{0};  // The first of each row.
  for (const auto& [axis, unused, is_channel] : reduction_) {
    const std::int64_t tap_stride = axis.at.same_as(problem_.y.tap.at) ? known.y : known.x;
    rows = stepped(rows, axis.extent.payload(), is_channel ? known.channel * per_word : tap_stride);
    channels = stepped(channels, axis.extent.payload(), is_channel ? per_word : 0);
  }
  const Tensor& given = known.tensor;
  const auto panels = [&](DType dtype, auto encode) {
    return pack_panels(dtype, tile_, known.starts, std::ssize(rows), problem_.column.extent.payload(),
                       [&](std::int64_t start, std::int64_t word, std::int64_t column) {
                         return encode(start + rows[word] + (column * known.column), word);
                       });
  };
  const auto of_words = [&]<class Word, class Weight>(DType dtype, Word, std::span<const Weight> weights) {
    return panels(dtype, [&, limit = problem_.channel.extent.payload()](std::int64_t at, std::int64_t word) {
      std::array<Weight, sizeof(Word) / sizeof(Weight)> parts{};
      for (std::int64_t i = 0; i < std::ssize(parts) && channels[word] + i < limit; ++i)
        parts[i] = weights[at + (i * known.channel)];
      return std::bit_cast<Word>(parts);
    });
  };
  if (given.dtype() == DType::bf16) return of_words(DType::i32, std::uint32_t{}, given.elements<std::uint16_t>());
  if (given.dtype() == DType::f64)
    return panels(DType::f64,
                  [weights = given.elements<double>()](std::int64_t at, std::int64_t) { return weights[at]; });
  if (per_word == 4) return of_words(DType::i32, std::uint32_t{}, given.elements<std::int8_t>());
  if (per_word == 2) return of_words(DType::i16, std::uint16_t{}, given.elements<std::int8_t>());
  const std::span<const float> weights = given.elements<float>();
  const DType dtype = storage_for(weights, kernel_.machine().converts_f16);
  if (dtype == DType::f32) return panels(dtype, [&](std::int64_t at, std::int64_t) { return weights[at]; });
  if (dtype == DType::f16) return panels(dtype, [&](std::int64_t at, std::int64_t) { return f16_bits(weights[at]); });
  return panels(dtype, [&](std::int64_t at, std::int64_t) { return bf16_bits(weights[at]); });
}

Tensor Panels::totals_of(const Tensor& packed) const {
  const Extents& shape = packed.shape();
  Tensor totals = Tensor::zeros(DType::i32, {shape[0] * shape[1], tile_.columns});
  const std::span<std::uint32_t> sums = totals.mutable_elements<std::uint32_t>();
  const auto* weight = reinterpret_cast<const std::int8_t*>(packed.bytes().data());
  const int run = tile_.depth * problem_.step.per_word();
  for (std::int64_t panel = 0; panel < totals.shape()[0]; ++panel) {
    for (std::int64_t word = 0; word < shape[2]; word += tile_.depth) {
      for (std::uint32_t& sum : sums.subspan(panel * tile_.columns, tile_.columns)) {
        sum = std::accumulate(weight, weight + run, sum);
        weight += run;
      }
    }
  }
  for (std::uint32_t& sum : sums) sum *= problem_.zero_point.as_integer().value_or(1);
  return totals;
}

void Panels::total_at_run_time() const {
  const MultiplyStep& step = problem_.step;
  const int lanes = kernel_.machine().lanes;
  const Expr ones = word_of(step.input, 0, step.per_word(), [](const Expr&) { return Expr(1); });
  kernel_.loop(tile_.vectors, [&](const Expr& vector) {
    const Register total = kernel_.declare(constant(DType::i32, 0), lanes);
    kernel_.loop(problem_.length(), [&](const Expr& word) {
      const Expr weights = read_weights(kernel_, buffer_, word * tile_.columns + vector * lanes, step);
      kernel_.write(total, step(kernel_, {ones}, {weights}, kernel_.read(total)));
    });
    kernel_.store(totals_, vector * lanes + kernel_.lane(lanes), kernel_.read(total) * problem_.zero_point);
  });
}

Expr Panels::corrected(const Expr& sum, const Index& outer, const Expr& panel, const Expr& column) const {
  if (!needs_totals()) return sum;
  if (totals_.id == Buffer::scratch) return sum - totals_[column];
  const Expr total = totals_[(KnownWeights::set_at(problem_, outer) * count_ + panel) * tile_.columns + column];
  return sum - (problem_.zero_point.as_integer() ? total : total * problem_.zero_point);
}

Buffer Panels::prepare(const Index& outer, const Expr& panel) const {
  if (are_known()) {
    return buffer_.from((KnownWeights::set_at(problem_, outer) * count_ + panel) * problem_.length() * tile_.columns);
  }
  Assignment copy{.target = buffer_, .offset = 0};
  Expr word;
  for (const auto& [axis, unused, is_channel] : reduction_) {
    if (is_channel) word = axis.at;
    copy.counters.push_back(axis.at);
    copy.offset = copy.offset * axis.extent + axis.at;
  }
  const Axis column(kernel_.let(columns_in(panel)));
  copy.counters.push_back(column.at);
  copy.offset = copy.offset * tile_.columns + column.at;
  const auto weight = [&, formula = problem_.at(outer).weight](const Expr& channel) {
    return substitute(formula,
                      {{problem_.column.at, panel * tile_.columns + column.at}, {problem_.channel.at, channel}});
  };
  const MultiplyStep& step = problem_.step;
  copy.value = step.is_narrow() ? word_of(step.weight, word, problem_.channel.extent, weight) : weight(word);
  emit_loops(kernel_, std::move(copy));
  if (needs_totals()) total_at_run_time();
  return buffer_;
}

}  // namespace isomorph
