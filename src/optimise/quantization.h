#pragma once

#include "ir/term.h"

namespace isomorph {

/// Keeps quantised tensors as codes. Views and maxima are taken of the codes, contractions of dequantised operands
/// become integer ones or read their weights packed, and the scales between two quantised tensors become one.
Term keep_quantized(const Term& module);
/// The part of that which changes no bit: small constant weights are dequantised now.
Term expand_quantized_weights(const Term& module);

}  // namespace isomorph
