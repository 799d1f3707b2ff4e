#pragma once

#include "kernels/tuned/plan.h"
#include "kernels/tuned/problem.h"

namespace isomorph {

std::optional<Proposal> plan_block_quantised(const Problem& problem, const Machine& machine,
                                             const Constants& constants);

}  // namespace isomorph
