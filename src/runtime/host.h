#pragma once

#include <cstdint>
#include <string_view>

#include "support/target.h"

namespace isomorph {

/// Whether this machine can run code for `cpu`.
bool host_runs(const Cpu& cpu);
/// An Error that says what this machine lacks, unless it can.
void require_host(const Cpu& cpu);
/// Of code that `needs` a CPU, and was made for the target that Target::describe calls `target`. It is highest for
/// the target that has most of this machine's features or, if none can run here, for the code that lacks least.
std::int64_t fitness_for_host(const Cpu& needs, std::string_view target);

/// The thread count that an option stands for: 0 is the default. An Error if it is out of range.
int settled_threads(int threads);

}  // namespace isomorph
