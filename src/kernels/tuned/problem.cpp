#include "kernels/tuned/problem.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/tuned/plan.h"

namespace isomorph {

Shape Problem::outer_extents() const {
  Shape extents;
  for (const Axis& axis : outer) extents.push_back(axis.extent);
  return extents;
}

double Problem::cycles(double multiply_adds) const {
  return cycles_per_multiply_add * multiply_adds * estimate(product(outer_extents()));
}

int Problem::most_tile_depth() const { return static_cast<int>(std::gcd(words().as_integer().value_or(1), 4)); }

Problem Problem::at(const Index& outer_position) const {
  Substitution fixed;
  for (std::size_t i = 0; i < outer.size(); ++i) fixed.emplace_back(outer[i].at, outer_position[i]);
  Problem part = *this;
  part.outer.clear();
  for (Expr* formula : {&part.input, &part.weight, &part.offset, &part.value}) *formula = substitute(*formula, fixed);
  if (quantised) part.quantised->input_scale = substitute(quantised->input_scale, fixed);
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

bool has_finite_weights(const Problem& problem, const Constants& constants) {
  if (!is_float(problem.factors.sum)) return true;
  const Tensor* weights = KnownWeights(problem, constants).tensor;
  if (weights == nullptr) return false;
  if (weights->dtype() == DType::f32)
    return std::ranges::all_of(weights->elements<float>(), [](float weight) { return std::isfinite(weight); });
  for (std::int64_t i = 0; i < weights->count(); ++i) {
    if (!std::isfinite(weights->real_at(i))) return false;
  }
  return true;
}

Problem with_adjacent_columns(Problem problem, Constants& constants) {
  const KnownWeights known(problem, constants);
  if (known.tensor == nullptr || known.starts.size() != 1) return problem;
  const std::int64_t channels = problem.channel.extent.payload();
  const std::int64_t columns = problem.column.extent.payload();
  const std::int64_t pitch = round_up(columns, floats_per_line);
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
  if (packed.dtype() == DType::f32) {
    for (float& weight : packed.mutable_elements<float>()) weight = problem.flushed(weight);
  }
  const Expr tap = problem.y.tap.at * problem.x.taps() + problem.x.tap.at;
  problem.weight = constants.add(packed)[(tap * channels + problem.channel.at) * pitch + problem.column.at];
  return problem;
}

}  // namespace isomorph
