#pragma once

#include <string>
#include "kernels/tuned/problem.h"

namespace isomorph {

/// With `depthwise`, its results stand for the input. Returns the name of the method.
std::string emit_product(KernelBuilder& kernel, const Problem& problem, const Problem* depthwise);

}  // namespace isomorph
