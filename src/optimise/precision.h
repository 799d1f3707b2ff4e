#pragma once

#include "ir/term.h"

namespace isomorph {

/// Rounds the factors of dense convolutions and matrix products to bf16.
Term multiply_in_bf16(const Term& module);

}  // namespace isomorph
