#include "kernels/tuned/panels.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "ir/rewrite_log.h"
#include "kernels/loop_nest.h"

namespace isomorph {
namespace {

bool fits_bf16(float weight) { return (std::bit_cast<std::uint32_t>(weight) & 0xffffU) == 0; }
std::uint16_t bf16_bits(float weight) { return std::bit_cast<std::uint32_t>(weight) >> 16U; }

/// Eleven significant bits, and a whole number of f16's smallest steps.
bool fits_f16(float weight) {
  const float steps = weight * 0x1p24F;
  return (std::bit_cast<std::uint32_t>(weight) & 0x1fffU) == 0 && std::abs(weight) <= 65504 &&
         steps == static_cast<float>(static_cast<std::int64_t>(steps));
}

std::uint16_t f16_bits(float weight) {
  const std::uint32_t sign = std::signbit(weight) ? 0x8000 : 0;
  const float size = std::abs(weight);
  if (size < 0x1p-14F) return sign | static_cast<std::uint32_t>(size * 0x1p24F);
  return sign | (std::bit_cast<std::uint32_t>(size * 0x1p-112F) >> 13U);
}

}  // namespace

DType storage_for(std::span<const float> weights, const Machine& machine) {
  constexpr std::size_t least_worth_narrowing = 1024;
  if (weights.size() < least_worth_narrowing) return DType::f32;
  if (std::ranges::all_of(weights, fits_bf16)) return DType::bf16;
  return machine.converts_f16 && std::ranges::all_of(weights, fits_f16) ? DType::f16 : DType::f32;
}

double with_weight_traffic(double multiply_adds, double count, const Machine& machine) {
  const double bytes_per_multiply_add = 3.0 * machine.lanes / 16;
  const double traffic = sizeof(float) * count / bytes_per_multiply_add;
  return std::max(multiply_adds, traffic) + (0.25 * std::min(multiply_adds, traffic));
}

bool streams_from_memory(double count, const Machine& machine) {
  return count * sizeof(float) > static_cast<double>(machine.l2_bytes) / 8;
}

Tensor in_fewest_bits(const Tensor& weights, const Machine& machine) {
  const DType dtype = storage_for(weights.elements<float>(), machine);
  if (dtype == DType::f32 || !may_rewrite<"narrow-weights">()) return weights;
  Tensor narrow = Tensor::allocate(dtype, weights.shape());
  std::ranges::transform(weights.elements<float>(), narrow.mutable_elements<std::uint16_t>().begin(),
                         dtype == DType::f16 ? f16_bits : bf16_bits);
  return narrow;
}

Panels::Panels(KernelBuilder& kernel, const Problem& problem, const Tile& tile, std::vector<ReductionAxis> reduction)
    : kernel_(kernel),
      problem_(problem),
      tile_(tile),
      reduction_(std::move(reduction)),
      count_(ceil_div(problem.column.extent, tile.columns)) {}

void Panels::lay_out(const KnownWeights& known) {
  if (known.tensor == nullptr) {
    buffer_ = kernel_.scratch(problem_.steps() * tile_.columns, problem_.factors.dot ? DType::i32 : DType::f32);
    if (needs_totals()) totals_ = kernel_.scratch(tile_.columns, DType::i32);
    return;
  }
  const Tensor packed = pack(known);
  if (packed.dtype() == DType::f16 || packed.dtype() == DType::bf16) note_choice<"narrow-weights">();
  buffer_ = kernel_.constants().add(packed);
  if (needs_totals()) totals_ = kernel_.constants().add(totals_of(packed));
}

Expr Panels::columns_in(const Expr& panel) const {
  const Expr& columns = problem_.column.extent;
  return (columns % tile_.columns).is(0) ? tile_.columns : min(columns - panel * tile_.columns, tile_.columns);
}

Tensor Panels::pack(const KnownWeights& known) const {
  const int per_word = problem_.factors.per_word();
  std::vector<std::int64_t> rows{0};
  std::vector<std::int64_t> channels{0};  // The first of each row.
  for (const auto& [axis, unused, is_channel] : reduction_) {
    const std::int64_t tap_stride = axis.at.same_as(problem_.y.tap.at) ? known.y : known.x;
    rows = stepped(rows, axis.extent.payload(), is_channel ? known.channel * per_word : tap_stride);
    channels = stepped(channels, axis.extent.payload(), is_channel ? per_word : 0);
  }
  const Tensor& given = *known.tensor;
  const DType words = size_of(given.dtype()) * per_word == 2 ? DType::i16 : DType::i32;
  const std::int64_t columns = problem_.column.extent.payload();
  Tensor packed = Tensor::allocate(per_word > 1 ? words : storage_for(given.elements<float>(), kernel_.machine()),
                                   {std::ssize(known.starts), count_.payload(), std::ssize(rows), tile_.columns});
  const auto fill = [&](auto* to, auto encode) {
    for (const std::int64_t start : known.starts) {
      for (std::int64_t first = 0; first < columns; first += tile_.columns) {
        to = pack_panel(to, tile_, std::ssize(rows), first, columns, [&](std::int64_t step, std::int64_t column) {
          return encode(start + rows[step] + (column * known.column), step);
        });
      }
    }
  };
  const auto fill_floats = [&](auto* to, auto encode) {
    fill(to, [&, weights = given.elements<float>()](std::int64_t at, std::int64_t) {
      return encode(problem_.flushed(weights[at]));
    });
  };
  const auto fill_words = [&]<class Word, class Weight>(Word* to, std::span<const Weight> weights) {
    fill(to, [&, limit = problem_.channel.extent.payload()](std::int64_t at, std::int64_t step) {
      std::array<Weight, sizeof(Word) / sizeof(Weight)> parts{};
      for (std::int64_t i = 0; i < std::ssize(parts) && channels[step] + i < limit; ++i)
        parts[i] = weights[at + (i * known.channel)];
      return std::bit_cast<Word>(parts);
    });
  };
  auto* halves = reinterpret_cast<std::uint16_t*>(packed.mutable_data());
  auto* wholes = reinterpret_cast<std::uint32_t*>(packed.mutable_data());
  switch (given.dtype() == DType::bf16 ? DType::u32 : packed.dtype()) {
    case DType::f32: fill_floats(packed.mutable_elements<float>().data(), std::identity{}); break;
    case DType::f16: fill_floats(halves, f16_bits); break;
    case DType::bf16: fill_floats(halves, bf16_bits); break;
    case DType::i16: fill_words(halves, given.elements<std::int8_t>()); break;
    case DType::i32: fill_words(wholes, given.elements<std::int8_t>()); break;
    default: fill_words(wholes, given.elements<std::uint16_t>());
  }
  given.release_pages();
  return packed;
}

Tensor Panels::totals_of(const Tensor& packed) const {
  const Extents& shape = packed.shape();
  Tensor totals = Tensor::zeros(DType::i32, {shape[0] * shape[1], tile_.columns});
  const std::span<std::uint32_t> sums = totals.mutable_elements<std::uint32_t>();
  const auto* weight = reinterpret_cast<const std::int8_t*>(packed.bytes().data());
  const int run = tile_.depth * problem_.factors.per_word();
  for (std::int64_t panel = 0; panel < totals.shape()[0]; ++panel) {
    for (std::int64_t step = 0; step < shape[2]; step += tile_.depth) {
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
  const Factors& factors = problem_.factors;
  const int lanes = kernel_.machine().lanes;
  const Expr ones = word_of(factors.input, 0, factors.per_word(), [](const Expr&) { return Expr(1); });
  kernel_.loop(tile_.vectors, [&](const Expr& vector) {
    const Register total = kernel_.declare(constant(DType::i32, 0), lanes);
    kernel_.loop(problem_.steps(), [&](const Expr& step) {
      const Expr weights = read_weights(kernel_, buffer_, step * tile_.columns + vector * lanes, factors);
      kernel_.write(total, factors.multiply_add(kernel_, ones, weights, kernel_.read(total)));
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
  if (buffer_.id != Buffer::scratch) {
    return buffer_.from((KnownWeights::set_at(problem_, outer) * count_ + panel) * problem_.steps() * tile_.columns);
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
  const Factors& factors = problem_.factors;
  copy.value = factors.dot ? word_of(factors.weight, word, problem_.channel.extent, weight) : weight(word);
  emit_loops(kernel_, std::move(copy));
  if (needs_totals()) total_at_run_time();
  return buffer_;
}

}  // namespace isomorph
