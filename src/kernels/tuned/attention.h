#pragma once

#include "kernels/tuned/contraction.h"
#include "ops/primitives/fused_attention.h"

namespace isomorph {

struct AttentionProblem {
  Attention op;
  std::vector<View> operands;  ///< The plan reads them as it emits, so what they refer to must live until then.
  bool is_exact = false;
  /// Where the result goes. Planning calls it once, and only if it gives a plan.
  std::function<Destination()> place_result;
};

/// None if the operands do not suit the generator, or the rewrite log refuses it.
std::optional<KernelPlan> plan_attention(const AttentionProblem& problem, const Machine& machine);

/// Of the plain algorithm.
Expr attention_flops(Views operands);

}  // namespace isomorph
