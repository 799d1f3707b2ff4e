#pragma once

#include "kernels/tuned/plan.h"
#include "kernels/tuned/problem.h"

namespace isomorph {

/// As a whole kernel.
std::optional<Proposal> plan_depthwise(const Problem& problem, const Machine& machine, const Constants& constants);
/// As loops inside a task.
void emit_depthwise_band(KernelBuilder& kernel, const Problem& problem, const Band& band);

}  // namespace isomorph
