#include "kernels/tuned/panels.h"

#include <algorithm>
#include <bit>
#include <cmath>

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

/// Weights that were trained in 16 bits lose nothing when stored so again, and take half the traffic.
DType storage_for(std::span<const float> weights, const Machine& machine) {
  if (!streams_from_memory(static_cast<double>(weights.size()), machine)) return DType::f32;
  if (std::ranges::all_of(weights, fits_bf16)) return DType::bf16;
  return machine.lanes < 0 && std::ranges::all_of(weights, fits_f16) ? DType::f16 : DType::f32;
}

}  // namespace

bool streams_from_memory(double count, const Machine& machine) {
  return count * sizeof(float) > static_cast<double>(machine.l2_bytes) / 8;
}

Panels::Panels(KernelBuilder& kernel, const Problem& problem, const KnownWeights& known, const Tile& tile,
               std::vector<ReductionAxis> reduction)
    : kernel_(kernel),
      problem_(problem),
      tile_(tile),
      reduction_(std::move(reduction)),
      count_(ceil_div(problem.column.extent, tile.columns)),
      buffer_(known.tensor != nullptr ? kernel.constants().add(pack(known))
                                      : kernel.scratch(problem.steps() * tile.columns)) {}

Expr Panels::columns_in(const Expr& panel) const {
  const Expr& columns = problem_.column.extent;
  return (columns % tile_.columns).is(0) ? tile_.columns : min(columns - panel * tile_.columns, tile_.columns);
}

Tensor Panels::pack(const KnownWeights& known) const {
  std::vector<std::int64_t> rows{0};
  for (const auto& [axis, unused] : reduction_) {
    const std::int64_t tap_stride = axis.at.same_as(problem_.y.tap.at) ? known.y : known.x;
    rows = stepped(rows, axis.extent.payload(), axis.at.same_as(problem_.channel.at) ? known.channel : tap_stride);
  }
  const std::span<const float> weights = known.tensor->elements<float>();
  const std::int64_t columns = problem_.column.extent.payload();
  Tensor packed = Tensor::allocate(storage_for(weights, kernel_.machine()),
                                   {std::ssize(known.starts), count_.payload(), std::ssize(rows), tile_.columns});
  const auto fill = [&](auto* to, auto encode) {
    for (const std::int64_t start : known.starts) {
      for (std::int64_t first = 0; first < columns; first += tile_.columns) {
        to = pack_panel(to, tile_, std::ssize(rows), first, columns, [&](std::int64_t step, std::int64_t column) {
          return encode(weights[start + rows[step] + (column * known.column)]);
        });
      }
    }
  };
  if (packed.dtype() == DType::f32) {
    fill(packed.mutable_elements<float>().data(), std::identity{});
  } else {
    fill(packed.mutable_elements<std::uint16_t>().data(), packed.dtype() == DType::f16 ? f16_bits : bf16_bits);
  }
  known.tensor->release_pages();
  return packed;
}

Buffer Panels::prepare(const Index& outer, const Expr& panel) const {
  if (buffer_.id != Buffer::scratch) {
    return buffer_.from((KnownWeights::set_at(problem_, outer) * count_ + panel) * problem_.steps() * tile_.columns);
  }
  Assignment copy{.target = buffer_, .offset = 0};
  for (const auto& [axis, unused] : reduction_) {
    copy.counters.push_back(axis.at);
    copy.offset = copy.offset * axis.extent + axis.at;
  }
  const Axis column(kernel_.let(columns_in(panel)));
  copy.counters.push_back(column.at);
  copy.offset = copy.offset * tile_.columns + column.at;
  copy.value = substitute(problem_.at(outer).weight, {{problem_.column.at, panel * tile_.columns + column.at}});
  emit_loops(kernel_, std::move(copy));
  return buffer_;
}

}  // namespace isomorph
