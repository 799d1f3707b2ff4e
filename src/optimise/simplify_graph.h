#pragma once

#include "ir/term.h"

namespace isomorph {

/// Removes work from a module in normal form: joins data movements, and uses the linearity of contractions to absorb
/// scales and shifts and to move them past pooling and upsampling. Only the rounding of contractions changes.
Term simplify_graph(const Term& module);
/// The part of that which changes no bit: it joins data movements.
Term simplify_moves(const Term& module);

}  // namespace isomorph
