#pragma once

#include "ir/op.h"

namespace isomorph {

/// Of a convolution or a matrix product with operands and a result of those shapes; two for each multiply-add.
Expr flops_of(const OpDef* op, const Shape& left, const Shape& right, const Shape& result);

struct Arithmetic {
  double flops = 0;
  bool complete = true;  ///< False if sizes, branches, loops or calls that the data decides may add more.
};

/// Of the convolutions and matrix products in `main`, in a module in normal form without composites.
Arithmetic count_arithmetic(const Term& module);

}  // namespace isomorph
