#pragma once

#include "ir/term.h"

namespace isomorph {

struct Arithmetic {
  double flops = 0;
  bool complete = true;  ///< False if sizes, branches or loops that the data decides may add more.
};

/// Of the convolutions and matrix products in `main`, in a module in normal form.
Arithmetic count_arithmetic(const Term& module);

}  // namespace isomorph
