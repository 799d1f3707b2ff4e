#include "kernels/tuned/problem.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "kernels/loop_nest.h"

namespace isomorph {
namespace {

/// Weights that are one of a stack of `count`, `stride` apart, of which symbols decide the `number`.
struct Stack {
  Expr number = 0;
  std::int64_t count = 1;
  std::int64_t stride = 0;
};

Stack stack_behind(const Expr& weight) {
  constexpr std::int64_t tallest = 1 << 16;
  for (const auto& [stride, factors] : terms_of(weight.operand(0))) {
    if (factors.size() != 1 || !factors[0].is_static()) continue;
    const auto [low, high] = factors[0].bounds();
    if (stride > 0 && low == 0 && high < tallest) return {factors[0], high + 1, stride};
  }
  return {};
}

}  // namespace

Shape Problem::outer_extents() const {
  return unrolled(std::ssize(outer), [&](int i) { return outer[i].extent; });
}

double Problem::cycles(double multiply_adds) const {
  return cycles_per_multiply_add * multiply_adds * estimate(product(outer_extents()));
}

double Problem::cost_of_input(const Machine& machine) const {
  if (producer) return 0;
  const Expr lane = counter("lane", machine.lanes);
  const Axis vector(ceil_div(input_channel().extent, machine.lanes));
  double gathers = 0;
  visit_nodes(substitute(input, {{input_channel().at, vector.at * machine.lanes + lane}}), [&](const Expr& node) {
    if (node.op() == Op::load && stride_along(node, lane) >= 0.5 * machine.lanes) ++gathers;
    return !node.is_static();
  });
  return cost_of(input) - cost_of(load(DType::f32, Buffer::scratch, lane)) + (gathers * 2 * machine.lanes);
}

int Problem::most_tile_depth() const { return static_cast<int>(std::gcd(words().as_integer().value_or(1), 4)); }

Tensor Problem::flushed(const Tensor& weights) const {
  if (is_exact || weights.dtype() != DType::f32) return weights;
  const auto is_denormal = [](float weight) { return (std::bit_cast<std::uint32_t>(weight) << 1U) - 1 < 0xffffffU; };
  if (std::ranges::count_if(weights.elements<float>(), is_denormal) == 0) return weights;
  Tensor copy = Tensor::allocate(DType::f32, weights.shape());
  std::ranges::replace_copy_if(weights.elements<float>(), copy.mutable_elements<float>().begin(), is_denormal, 0.0F);
  weights.release_pages();
  return copy;
}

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
  return substitute(input, {{y.source.at, row}, {x.source.at, position}, {input_channel().at, channels}});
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
  const Stack stack = stack_behind(problem.weight);
  Expr rest = problem.weight.operand(0) - stack.number * stack.stride;
  Expr span = 1;
  bool ascends = true;
  const auto take_stride = [&](const Axis& axis) {
    const std::int64_t stride = coefficient_of(rest, axis.at).value_or(0).as_integer().value_or(0);
    if (axis.extent.as_integer()) rest = rest - axis.at * stride;
    span = span + (axis.extent - 1) * stride;
    ascends = ascends && stride >= 0;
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
  const Tensor* found = constants.find(problem.weight.payload());
  if (found == nullptr) return;
  if (stack.count > 1) {
    // All that the bounds allow is packed, so it must exist, and not overlap.
    const Expr end = rest + span + Expr(stack.count - 1) * stack.stride;
    if (!ascends || !provably(rest >= 0 && span <= stack.stride && end <= found->count())) return;
    starts = stepped(starts, stack.count, stack.stride);
  }
  tensor = *found;
}

KnownWeights KnownWeights::to_pack(const Problem& problem, const Constants& constants) {
  KnownWeights known(problem, constants);
  if (known.tensor) known.tensor = problem.flushed(known.tensor);
  return known;
}

Tensor KnownWeights::packed(const Problem& problem, const Tile& tile) const {
  const std::vector<std::int64_t> words = stepped(stepped(stepped({0}, problem.y.taps(), y), problem.x.taps(), x),
                                                  problem.channel.extent.payload(), channel);
  const auto pack = [&](const auto weights) {
    return pack_panels(tensor.dtype(), tile, starts, std::ssize(words), problem.column.extent.payload(),
                       [&](std::int64_t start, std::int64_t word, std::int64_t at) {
                         return weights[start + words[word] + (at * column)];
                       });
  };
  if (tensor.dtype() == DType::f64) return pack(tensor.elements<double>());
  return tensor.dtype() == DType::f32 ? pack(tensor.elements<float>()) : pack(tensor.elements<std::int8_t>());
}

Expr KnownWeights::set_at(const Problem& problem, const Index& outer_position) {
  Expr set = 0;
  for (std::size_t i = 0; i < problem.outer.size(); ++i) {
    if (mentions(problem.weight, problem.outer[i].at)) set = set * problem.outer[i].extent + outer_position[i];
  }
  const Stack stack = stack_behind(problem.weight);
  return set * stack.count + stack.number;
}

Buffer table_of(KernelBuilder& kernel, const std::vector<float>& values) {
  return kernel.constants().add(Tensor::of(DType::f32, {std::ssize(values)}, values));
}

bool has_finite_weights(const Problem& problem, const Constants& constants) {
  if (!is_float(problem.step.sum)) return true;
  const Tensor weights = KnownWeights(problem, constants).tensor;
  if (!weights) return false;
  if (weights.dtype() == DType::f32)
    return std::ranges::all_of(weights.elements<float>(), [](float weight) { return std::isfinite(weight); });
  for (std::int64_t i = 0; i < weights.count(); ++i) {
    if (!std::isfinite(weights.real_at(i))) return false;
  }
  return true;
}

Problem with_adjacent_columns(Problem problem, Constants& constants) {
  const auto known = KnownWeights::to_pack(problem, constants);
  if (!known.tensor || known.starts.size() != 1) return problem;
  const std::int64_t pitch = round_up(problem.column.extent.payload(), floats_per_line);
  const Tensor packed = known.packed(problem, {.columns = static_cast<int>(pitch)});
  const Expr tap = problem.y.tap.at * problem.x.taps() + problem.x.tap.at;
  problem.weight =
      constants.add(packed)[(tap * problem.channel.extent + problem.channel.at) * pitch + problem.column.at];
  return problem;
}

}  // namespace isomorph
