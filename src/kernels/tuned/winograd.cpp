#include "kernels/tuned/problem.h"

namespace isomorph {
std::string try_winograd(KernelBuilder&, const Problem&) { return ""; }
}  // namespace isomorph
