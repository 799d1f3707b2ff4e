#pragma once

#include "ir/builder.h"

namespace isomorph {

/// The first `bins` terms of the discrete Fourier transform of [..., length, parts], where the parts of a number are
/// its real one and perhaps its imaginary one. The result is [..., bins, 2]; the inverse is divided by the length.
Value fourier_transform(const Value& x, const Expr& bins, bool inverse);

}  // namespace isomorph
