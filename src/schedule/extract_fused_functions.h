#pragma once

#include <cstdint>
#include <map>

#include "ir/term.h"

namespace isomorph {

/// Fuses any well-typed module and gives each distinct group of operators as a closed Function, under its structural
/// hash. A function whose hash another has taken moves to the next free integer.
std::map<std::uint64_t, Term> extract_fused_functions(const Term& module);

}  // namespace isomorph
