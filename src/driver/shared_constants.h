#pragma once

#include <span>
#include <vector>

#include "runtime/tensor.h"

namespace isomorph {

/// Makes each of `constants` that has the content of one in `held` use that one's memory. Gives the rest.
std::vector<Tensor*> share_constants(std::span<Tensor> constants, std::span<const Tensor> held);

/// Moves constants onto large pages, so that they no longer depend on any file.
void gather_constants(std::vector<Tensor*> constants);

}  // namespace isomorph
