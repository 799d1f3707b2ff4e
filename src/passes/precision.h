#pragma once

#include "ir/term.h"

namespace isomorph {

/// Computes in f32 what the program computes in f16 or bf16. Values are rounded where they leave a block, at an
/// explicit cast, and where they join data that is only moved, such as a cache.
Term widen_halves(const Term& module);

/// Rounds the factors of dense convolutions and matrix products to bf16.
Term multiply_in_bf16(const Term& module);

}  // namespace isomorph
