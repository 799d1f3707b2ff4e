#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/builder.h"

// Generators plan, then emit. Planning packs no weight, adds no constant and writes no loop IR.
//
// Costs are one core's cycles, by a model of a core that starts two vector multiply-adds in each. They rank methods,
// and predict time only roughly. A size that symbols decide is guessed by `estimate`, which takes each symbol to be
// 384, or its upper bound if that is less.

namespace isomorph {

constexpr double cycles_per_multiply_add = 0.5;

/// A generator that could compute a kernel, and what it asked for that.
struct Candidate {
  std::string_view generator;
  double cycles = 0;
};

/// How one kernel will be computed.
struct KernelPlan {
  std::string method;  ///< The generator's choices in one line, such as "winograd 4x4 6x4".
  /// Packs the weights and writes the kernel. Call it in the node's RewriteScope, as packing may narrow weights.
  std::function<void(KernelBuilder&)> emit;
  Candidate chosen;
  /// Cheapest first. One that is cheaper than `chosen` withdrew, or was refused by the rewrite log.
  std::vector<Candidate> losers;
};

/// What a generator offers for a problem, which it refers to.
struct Proposal : Candidate {
  /// Called only once no cheaper proposal is left, so this is the place to ask `may_rewrite`, and for any close look
  /// at the weights. Gives `method` and `emit`, or withdraws.
  std::function<std::optional<KernelPlan>()> settle;
};

struct Problem;

// The generators for contractions, which contraction.cpp lists. Each declines a problem that is not of its kind.

std::optional<Proposal> plan_product(const Problem& problem, const Machine& machine, const Constants& constants);
std::optional<Proposal> plan_winograd(const Problem& problem, const Machine& machine, const Constants& constants);
std::optional<Proposal> plan_depthwise(const Problem& problem, const Machine& machine, const Constants& constants);
std::optional<Proposal> plan_block_quantised(const Problem& problem, const Machine& machine, const Constants&);

}  // namespace isomorph
