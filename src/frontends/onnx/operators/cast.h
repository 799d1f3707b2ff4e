#pragma once

#include "frontends/onnx/node.h"

namespace isomorph {

/// Of a float type.
double largest_finite(DType dtype);

/// A cast between numbers. With `saturate`, what is too large for an 8-bit float becomes its largest value.
Value cast_number(DType dtype, const Value& x, bool saturate);

}  // namespace isomorph
