#pragma once

#include <cstdint>

#include "support/target.h"

namespace isomorph {

/// Whether this machine can run code for `cpu`.
bool host_runs(const Cpu& cpu);
/// An Error that says what this machine lacks, unless it can.
void require_host(const Cpu& cpu);
/// Is highest for the target that uses most of this machine or, if none can run here, for the one that lacks least.
std::int64_t fitness_for_host(const Cpu& cpu);

/// The thread count that an option stands for: 0 is the default. An Error if it is out of range.
int settled_threads(int threads);

}  // namespace isomorph
