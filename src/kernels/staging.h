#pragma once

#include <functional>

#include "kernels/loop_nest.h"

// Some formulas are faster in two steps, block by block, with what lies between the steps staged in scratch.

namespace isomorph {

/// What emits the whole kernel of an assignment: in such steps if it `may_stage` and that pays, else as plain loops.
std::function<void(KernelBuilder&)> plan_kernel(const Assignment& assignment, const Machine& machine, bool may_stage);

}  // namespace isomorph
