#pragma once

#include "kernels/tuned/source.h"

namespace isomorph {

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
