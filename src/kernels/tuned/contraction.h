#pragma once

#include <functional>
#include <memory>

#include "ir/nodes.h"
#include "ir/op.h"
#include "kernels/tuned/plan.h"

// The generators for convolutions and matrix products.

namespace isomorph {

/// A Conv, MatMul or BlockMatMul with the steps that were fused around it.
struct FusedContraction {
  const Call* call;
  TensorType type;  ///< Of the call's own result.
  View left;
  View right;
  /// The value to store at an index, given the call's result there.
  std::function<Expr(const Index&, const Expr&)> epilogue;
  bool is_exact = false;  ///< Whether the weights must be multiplied just as they are.
  /// If set, a depthwise convolution whose results, computed in cache, take the place of `left`.
  std::shared_ptr<const FusedContraction> producer;
  std::vector<View> extras;  ///< The call's other operands.
};

/// A layout: where in a buffer each element of a tensor lies.
using Offsets = std::function<Expr(const Index&)>;

/// Where a result goes.
struct Destination {
  Buffer buffer;
  Offsets offset;
};

enum class ContractionKind : std::uint8_t {
  none,       ///< No generator takes it.
  depthwise,  ///< Reads its input many times, so nothing costly should be fused in front.
  pointwise,  ///< A convolution that reads just the pixel that it writes.
  general,
};

ContractionKind classify(const Call& call, const TensorType& left, const TensorType& right);

/// Whether the generators would compute an f32 Conv or MatMul faster from factors in bf16.
bool gains_from_bf16(const Call& call);

/// `value` with its sigmoids in fewer instructions, and within the same bounds.
Expr shorten_epilogue(const Expr& value, const Machine& machine);

/// The axis of the result that the kernel's vectors run along, and that should be innermost in memory.
std::size_t vector_axis_of(const FusedContraction& fused, const Constants& constants);

/// Whether a convolution, taken without its producer, repays copying its input to memory with the channels last.
bool gains_from_channels_last(const FusedContraction& fused, const Machine& machine, const Constants& constants);

/// The cheapest plan of all generators, for a call that `classify` accepts. It keeps no reference to the arguments, and
/// is emitted with the same `constants`.
KernelPlan plan_contraction(const FusedContraction& fused, const Destination& destination, const Machine& machine,
                            const Constants& constants);

/// Of the plain algorithm.
Expr flops_of(const FusedContraction& fused);

}  // namespace isomorph
