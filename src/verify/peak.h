#pragma once

#include "driver/options.h"

namespace isomorph {

/// The most that this machine does in a second.
struct Peak {
  double flops;  ///< In f32.
  double bytes;  ///< Read from memory.
};

/// Times two generated kernels for a fraction of a second.
Peak measure_peak(const CompileOptions& options, int threads);

}  // namespace isomorph
