#pragma once

#include <map>
#include <optional>
#include <vector>

#include "kernels/tuned/contraction.h"
#include "ops/primitives/movement.h"
#include "schedule/regions.h"

namespace isomorph {

/// One call of a region, and what fusion made of it. Calls are numbered as the region's bindings are.
struct FusedCall {
  const Call* call;
  TensorType type;
  /// For each operand, the call that gives it, unless it comes from outside or is a constant.
  std::vector<std::optional<std::size_t>> operands;
  std::vector<std::size_t> users;  ///< Ascending, without repeats.
  bool is_result = false;
  ContractionKind kind = ContractionKind::none;

  /// Whether the value is written to memory, by a kernel that also computes the unstored calls leading to it.
  bool is_stored = true;
  /// For the last call of a contraction's epilogue, the contraction.
  std::optional<std::size_t> anchor;
  /// Whether this ends a depthwise convolution that the pointwise one after it computes in cache.
  bool feeds_pointwise = false;
  /// For a stored Concat or invertible view: whether its operands are written to their places in it, instead of one
  /// kernel gathering them.
  bool is_assembled = false;
  /// Whether it is stored for the sake of its order in memory, which is therefore row-major.
  bool keeps_order = false;

  bool is_concat() const { return call->op() == op_of<Concat>(); }
};

/// Decides which values are stored. Unless it `optimises` all are, and no call gets a tuned kernel.
std::vector<FusedCall> fuse(const Region& region, bool optimises);

/// Whether the call only rearranges all of its operand, which can therefore be written where its result belongs.
bool is_invertible(const Call& call);

/// The calls that the kernel of the stored call `root` computes, ascending. A view may be in several kernels.
std::vector<std::size_t> group_of(const std::vector<FusedCall>& calls, std::size_t root);

/// The node that the rewrite log names for the choices of that kernel.
inline const std::string& node_of(const std::vector<FusedCall>& calls, std::size_t root) {
  return calls[calls[root].anchor.value_or(root)].call->origin;
}

/// Fuses any well-typed module and gives each distinct group of operators as a closed Function, under its structural
/// hash. A function whose hash another has taken moves to the next free integer.
std::map<std::uint64_t, Term> extract_fused_functions(const Term& module);

}  // namespace isomorph
