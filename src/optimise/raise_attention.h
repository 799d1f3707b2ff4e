#pragma once

#include "ir/term.h"

namespace isomorph {

/// Replaces softmax(steps(queries * keys)) * values, as exporters spell it out, by the primitive Attention.
Term raise_attention(const Term& module);

}  // namespace isomorph
