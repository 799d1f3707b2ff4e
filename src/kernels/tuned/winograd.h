#pragma once

#include <string>
#include "kernels/tuned/problem.h"

namespace isomorph {

/// Returns the name of the method or, where the direct one is expected to be faster, emits and returns nothing.
std::string try_winograd(KernelBuilder& kernel, const Problem& problem);

}  // namespace isomorph
