#pragma once

#include "ir/term.h"

// Arithmetic on f16 and bf16 is done in f32, which the tuned kernels take.

namespace isomorph {

/// A value stays in f32 for all its readers, or is rounded for all of them. It is rounded if it leaves its block, is
/// cast on request, meets a threshold, or joins data that is only moved, such as a cache.
Term widen_halves(const Term& module);
/// Every value is rounded.
Term widen_halves_exactly(const Term& module);

/// Makes each cast of a module in normal form one that the program asks for (see `explicit_cast`).
Term make_casts_explicit(const Term& module);

}  // namespace isomorph
