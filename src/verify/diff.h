#pragma once

#include <optional>
#include <string>
#include <vector>

#include "verify/reproducer.h"

namespace isomorph {

/// Where the compiled model and the interpreter part. If all `outputs` agree, nothing else is set.
struct Diff {
  std::vector<Comparison> outputs;
  std::string node;  ///< Such as `Conv "stem/conv"`; empty if it is unknown.
  /// The first value that differs when all are exposed; none if exposing them hides the fault.
  std::optional<Comparison> value;
  bool fails = false;  ///< With all values exposed, the compiled model meets an error. There is then no `value`.
  /// The first rewrite with which the results differ; empty if they do without any.
  std::string rewrite;
  std::optional<Reproducer> reproducer;
};

Diff diff(const Trial& trial);

/// The findings, in a few lines.
std::string to_string(const Diff& diff);

}  // namespace isomorph
