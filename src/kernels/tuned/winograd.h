#pragma once

#include "kernels/tuned/plan.h"
#include "kernels/tuned/problem.h"

namespace isomorph {

/// Takes a dense f32 convolution with known weights.
std::optional<Proposal> plan_winograd(const Problem& problem, const Machine& machine, const Constants& constants);

}  // namespace isomorph
