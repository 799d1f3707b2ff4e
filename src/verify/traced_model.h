#pragma once

#include <map>
#include <string>
#include <vector>

#include "import/outline.h"
#include "verify/check.h"

namespace isomorph {

/// A model's nodes, with what the interpreter makes of each.
struct TracedModel {
  /// Runs the interpreter.
  explicit TracedModel(Trial given);

  Trial trial;
  std::vector<std::string> outputs;  ///< The model's own.
  Outline outline;
  Trial exposed;                           ///< Every value that is used and is not internal is an output of it.
  NamedValues values;                      ///< Those outputs.
  std::map<std::string, ValueInfo> infos;  ///< Of those and of the inputs.
  // Positions in the outline, by a value's name.
  std::map<std::string, std::size_t> producers;
  std::map<std::string, std::vector<std::size_t>> readers;
};

}  // namespace isomorph
