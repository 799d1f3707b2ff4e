#pragma once

#include <optional>
#include <vector>

#include "verify/traced_model.h"

namespace isomorph {

/// Some nodes of a model, on which `check` has failed.
struct Reproducer {
  Trial trial;  ///< Its source is bytes, and its inputs are tensors.
  std::vector<std::string> nodes;
};

/// Takes ever more nodes around the `suspects` until `check` fails on them, then drops what it can of the others.
std::optional<Reproducer> find_reproducer(const TracedModel& model, const std::vector<std::size_t>& suspects);

}  // namespace isomorph
