#pragma once

#include "kernels/tuned/problem.h"

namespace isomorph {

/// As loops inside a task.
void emit_depthwise_band(KernelBuilder& kernel, const Problem& problem, const Band& band);

}  // namespace isomorph
