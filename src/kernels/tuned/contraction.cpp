#include "kernels/tuned/contraction.h"

#include <algorithm>
#include <array>

#include "ir/rewrite_log.h"
#include "kernels/loop_nest.h"
#include "kernels/tuned/problem.h"
#include "ops/arithmetic.h"
#include "ops/axes.h"
#include "ops/broadcast.h"
#include "ops/layers.h"
#include "ops/primitives/chosen_blocks.h"
#include "support/error.h"

namespace isomorph {
namespace {

/// The earlier one wins a tie.
constexpr std::array generators{plan_product, plan_winograd, plan_depthwise, plan_block_quantised};

/// Cheapest first.
std::vector<Proposal> offers_for(const Problem& problem, const Machine& machine, const Constants& constants) {
  std::vector<Proposal> offers;
  for (const auto generator : generators) {
    if (const auto offer = generator(problem, machine, constants)) offers.push_back(*offer);
  }
  std::ranges::stable_sort(offers, {}, &Proposal::cycles);
  return offers;
}

KernelPlan cheapest_plan(const Problem& problem, const Machine& machine, const Constants& constants) {
  std::vector<Proposal> offers = offers_for(problem, machine, constants);
  for (auto offer = offers.begin(); offer != offers.end(); ++offer) {
    std::optional<KernelPlan> plan = offer->settle();
    if (!plan) continue;
    plan->chosen = {offer->generator, offer->cycles};
    offers.erase(offer);
    plan->losers.assign(offers.begin(), offers.end());
    return *plan;
  }
  internal_error("no generator takes a contraction");
}

/// For a problem whose results are not stored, or not there.
Destination nowhere() {
  return {.offset = [](const Index&) { return Expr(0); }};
}

/// Groups too narrow to fill a vector share one, which a shuffle of their channels feeds.
bool is_depthwise(const Conv& conv, const TensorType& weights) {
  constexpr std::int64_t widest = 8;
  const Expr outputs = weights.shape[0] / conv.groups;
  if (conv.groups == 1 || (outputs.is(1) && weights.shape[1].is(1))) return conv.groups > 1;
  return weights.dtype == DType::f32 &&
         provably(weights.shape[0] >= 2 * widest && weights.shape[1] * outputs <= 2 * widest) &&
         (widest % outputs).is(0) && provably(weights.shape[1] <= 4 * outputs);
}

/// Whether the axes before the last two have one tap each and no padding, so that they are like a batch.
bool slides_in_a_plane(const Conv& conv, const Shape& input, const Shape& weights) {
  for (std::size_t i = 0; i + 2 < conv.space.size(); ++i) {
    if (!weights[i + 2].is(1) || !conv.pads[i].is(0) || !provably((conv.space[i] - 1) * conv.strides[i] < input[i + 2]))
      return false;
  }
  return !conv.space.empty();
}

void set_result(Problem& problem, const FusedContraction& fused, const Destination& destination, const Index& at) {
  problem.is_exact = fused.is_exact;
  problem.target = destination.buffer;
  problem.offset = destination.offset(at);
  problem.sum = variable("sum", fused.type.dtype);
  if (fused.extras.size() == 1) problem.zero_point = cast(DType::i32, fused.extras[0]({}));
  problem.value = fused.epilogue(at, problem.sum);
}

Problem describe_conv(const FusedContraction& fused, const Conv& conv, const Destination& destination) {
  const Shape& weights = fused.right.shape();
  const bool depthwise = is_depthwise(conv, fused.right.type);
  const Axis image(fused.type.shape[0]);
  const Axis group(depthwise ? 1 : conv.groups);
  Problem problem{.outer = {image, group}, .channel = Axis(weights[1]), .column = Axis(weights[0] / group.extent)};
  const Expr output = group.at * problem.column.extent + problem.column.at;
  const Expr own_group = depthwise ? output / (weights[0] / conv.groups) : group.at;
  Index source{image.at, own_group * problem.channel.extent + problem.channel.at};
  Index tap{output, problem.channel.at};
  Index result{image.at, output};
  for (std::size_t i = 0; i < conv.space.size(); ++i) {
    if (i + 2 < conv.space.size()) {
      result.push_back(problem.outer.emplace_back(conv.space[i]).at);
      source.push_back(result.back() * conv.strides[i]);
      tap.emplace_back(0);
      continue;
    }
    Slide& slide = i + 1 == conv.space.size() ? problem.x : problem.y;
    slide = {Axis(conv.space[i]),  Axis(fused.left.shape()[i + 2]),
             Axis(weights[i + 2]), conv.strides[i],
             conv.dilations[i],    conv.pads[i]};
    source.push_back(slide.source.at);
    tap.push_back(slide.tap.at);
    result.push_back(slide.result.at);
  }
  problem.is_depthwise = depthwise;
  if (depthwise) problem.step = MultiplyStep::of(fused.left.dtype(), {.has_byte_dots = false});
  if (!fused.producer) problem.input = fused.left(source);
  problem.weight = fused.right(tap);
  set_result(problem, fused, destination, result);
  if (const auto& producer = fused.producer)
    problem.producer = std::make_shared<Problem>(describe_conv(*producer, *match<Conv>(producer->call), nowhere()));
  return problem;
}

/// An operand's element at the result's batch index and the two given positions.
Expr read_matrix(const View& matrix, const std::vector<Axis>& batch, const Expr& row, const Expr& column) {
  Index at;
  const std::size_t rank = matrix.shape().size();
  for (std::size_t i = 0; i + 2 < rank; ++i)
    at.push_back(matrix.shape()[i].is(1) ? 0 : batch[batch.size() + 2 - rank + i].at);
  at.insert(at.end(), {row, column});
  return matrix(at);
}

/// With `transposed`, computes the transpose as right^T * left^T.
Problem describe_matmul(const FusedContraction& fused, const Destination& destination, bool transposed) {
  const Shape& shape = fused.type.shape;
  const Axis m(shape[shape.size() - 2]);
  const Axis n(shape.back());
  Problem problem{.channel = Axis(fused.left.shape().back()), .column = transposed ? m : n};
  problem.x.result = problem.x.source = transposed ? n : m;
  Index result;
  for (std::size_t i = 0; i + 2 < shape.size(); ++i) result.push_back(problem.outer.emplace_back(shape[i]).at);
  result.insert(result.end(), {m.at, n.at});
  problem.input = read_matrix(fused.left, problem.outer, m.at, problem.channel.at);
  problem.weight = read_matrix(fused.right, problem.outer, problem.channel.at, n.at);
  if (transposed) std::swap(problem.input, problem.weight);
  set_result(problem, fused, destination, result);
  return problem;
}

/// Whether the codes, scales and zeros of a BlockMatMul are known, and a block's codes fill whole words.
bool has_packable_weights(const Call& call) {
  const auto is_known = [](const Term& arg) { return arg.as<Constant>() != nullptr; };
  return std::ranges::all_of(std::span(call.args).subspan(1, 3), is_known) &&
         call.args[1].as<Constant>()->tensor.shape()[2] % size_of(DType::i32) == 0;
}

Problem describe_block_matmul(const FusedContraction& fused, std::int64_t bits, const Expr& set,
                              const Destination& destination) {
  const Shape& shape = fused.type.shape;
  const Axis block(fused.right.shape()[1]);
  Problem problem{.channel = Axis(fused.left.shape().back()), .column = Axis(shape.back()), .weight = 0};
  Index row;
  for (std::size_t i = 0; i + 1 < shape.size(); ++i) row.push_back(problem.outer.emplace_back(shape[i]).at);
  problem.input = fused.left(joined({row, {block.at, problem.channel.at}}));
  const View& scales = fused.extras.back();
  const Expr scale = scales(broadcast_index(joined({row, {block.at, 0}}), scales.shape()));
  const auto known = [&](std::size_t position) { return fused.call->args[position].as<Constant>()->tensor; };
  problem.quantised = {static_cast<int>(bits), known(1), known(2), known(3), block, scale, set};
  set_result(problem, fused, destination, joined({row, {problem.column.at}}));
  return problem;
}

/// Vectors run along the columns of the operand that is packed, so that one should be constant or lie that way.
bool prefers_transposed(const FusedContraction& fused, const Constants& constants) {
  if (!fused.extras.empty()) return false;
  const auto cost = [&](bool transposed) {
    const Problem problem = describe_matmul(fused, nowhere(), transposed);
    const double columns = estimate(problem.column.extent);
    const double idle_lanes = std::max(1.0, 8 / std::max(1.0, columns));
    if (KnownWeights(problem, constants).tensor) return idle_lanes;
    // Each task packs a panel, by copying or by gathering, and its rows share that cost.
    const double packing = stride_along(problem.weight, problem.column.at) <= 1 ? 2 : 24;
    return idle_lanes * (1 + (packing / std::clamp(estimate(problem.x.result.extent), 1.0, 512.0)));
  };
  // Those who use the result mostly want it the plain way round.
  return cost(true) * 1.03 < cost(false);
}

Problem describe(const FusedContraction& fused, const Destination& destination, const Constants& constants) {
  if (const auto op = match<BlockMatMul>(fused.call)) return describe_block_matmul(fused, op->bits, 0, destination);
  if (const auto op = match<ChosenBlockMatMul>(fused.call))
    return describe_block_matmul(fused, op->bits, op->set(), destination);
  if (const auto conv = match<Conv>(fused.call)) return describe_conv(fused, *conv, destination);
  const bool transposed = prefers_transposed(fused, constants);
  if (transposed) note_choice<"product-transposed">();
  return describe_matmul(fused, destination, transposed);
}

}  // namespace

ContractionKind classify(const Call& call, const TensorType& left, const TensorType& right) {
  const auto is_empty = [](const Expr& extent) { return extent.is(0); };
  if (std::ranges::any_of(left.shape, is_empty) || std::ranges::any_of(right.shape, is_empty))
    return ContractionKind::none;
  if (multiplies_blocks(call.op()))
    return has_packable_weights(call) ? ContractionKind::general : ContractionKind::none;
  const bool has_step = left.dtype == DType::f64 || left.dtype == DType::f32 || left.dtype == DType::bf16;
  if (!has_step && call.args.size() != 3) return ContractionKind::none;
  if (call.op() == op_of<MatMul>()) {
    // A matrix that meets one vector would be packed for a single use.
    const auto is_fed = [](const Term& arg) { return arg.as<Constant>() == nullptr; };
    const bool packs_in_vain = (left.shape.end()[-2].is(1) || right.shape.back().is(1)) && left.dtype != DType::bf16 &&
                               call.args.size() == 2 && std::ranges::all_of(call.args, is_fed);
    return packs_in_vain ? ContractionKind::none : ContractionKind::general;
  }
  const auto conv = match<Conv>(&call);
  const auto is_known = [](const Expr& extent) { return extent.as_integer().has_value(); };
  if (!conv || !slides_in_a_plane(*conv, left.shape, right.shape) || !std::ranges::all_of(right.shape, is_known)) {
    return ContractionKind::none;
  }
  if (is_depthwise(*conv, right)) return left.dtype == DType::bf16 ? ContractionKind::none : ContractionKind::depthwise;
  return is_pointwise(*conv, left.shape, right.shape) ? ContractionKind::pointwise : ContractionKind::general;
}

std::size_t vector_axis_of(const FusedContraction& fused, const Constants& constants) {
  if (fused.call->op() == op_of<Conv>()) return 1;
  return fused.type.shape.size() - (prefers_transposed(fused, constants) ? 2 : 1);
}

bool gains_from_channels_last(const FusedContraction& fused, const Machine& machine, const Constants& constants) {
  const auto conv = match<Conv>(fused.call);
  if (!conv || estimate(fused.left.shape()[1]) < machine.lanes) return false;
  Problem problem = describe_conv(fused, *conv, nowhere());
  if (!problem.is_depthwise) problem.step = MultiplyStep::of(fused.left.dtype(), machine);
  const double reading = problem.cost_of_input(machine);
  if (reading == 0) return false;
  const double as_it_lies = offers_for(problem, machine, constants).front().cycles;
  const Axis& channel = problem.input_channel();
  const Expr pixel = problem.y.source.at * problem.x.source.extent + problem.x.source.at;
  problem.input = load(fused.left.dtype(), Buffer::scratch, pixel * channel.extent + channel.at);
  constexpr double storing = 6;  // For each vector, which may leave the cache.
  const double vectors = estimate(product(fused.left.shape())) / machine.lanes;
  const double copying = cycles_per_multiply_add * (reading + storing) * vectors;
  return copying + offers_for(problem, machine, constants).front().cycles < as_it_lies;
}

KernelPlan plan_contraction(const FusedContraction& fused, const Destination& destination, const Machine& machine,
                            const Constants& constants) {
  Problem problem = describe(fused, destination, constants);
  if (!problem.is_depthwise) problem.step = MultiplyStep::of(fused.left.dtype(), machine);
  return cheapest_plan(problem, machine, constants);
}

Expr flops_of(const FusedContraction& fused) {
  return flops_of(fused.call->op(), fused.left.shape(), fused.right.shape(), fused.type.shape) +
         (fused.producer ? flops_of(*fused.producer) : 0);
}

}  // namespace isomorph
