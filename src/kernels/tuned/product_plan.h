#pragma once

#include "kernels/tuned/source.h"

namespace isomorph {

struct ProductPlan {
  Problem problem;
  Staging staging;
  Tile tile;
  Bands bands;
  bool skips_padding = false;
  /// Whether each band is cut where its live taps change, so that a padded image is read in place.
  bool cuts_at_borders = false;
  bool finishes_in_registers = false;
};

void emit_product(KernelBuilder& kernel, ProductPlan plan);

}  // namespace isomorph
