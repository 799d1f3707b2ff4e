#pragma once

#include "support/target.h"

namespace isomorph {

/// Reads "host" (detected features) or a name in cpu_names.h. A suffix such as "host/lanes=16" plans
/// for the usual machine with 4, 8 or 16 lanes (the last has dot products) while emitting for the named CPU.
Target parse_target(std::string_view name);

}  // namespace isomorph
