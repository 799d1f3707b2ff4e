#pragma once

#include <string>
#include "kernels/tuned/problem.h"

namespace isomorph {

/// As a whole kernel. Returns the name of the method.
std::string emit_depthwise(KernelBuilder& kernel, const Problem& problem);
/// As loops inside a task.
void emit_depthwise_band(KernelBuilder& kernel, const Problem& problem, const Band& band);

}  // namespace isomorph
