#pragma once

#include "kernels/tuned/plan.h"
#include "kernels/tuned/source.h"
#include "kernels/tuned/tile.h"

namespace isomorph {

/// Takes any dense problem.
std::optional<Proposal> plan_product(const Problem& problem, const Machine& machine, const Constants& constants);

struct ProductPlan {
  Problem problem;
  Staging staging;
  Tile tile;
  Bands bands;
  bool skips_padding = false;
  bool finishes_in_registers = false;
};

void emit_product(KernelBuilder& kernel, ProductPlan plan);

}  // namespace isomorph
