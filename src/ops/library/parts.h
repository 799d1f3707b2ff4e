#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ops/broadcast.h"
#include "ops/primitives/check.h"
#include "ops/primitives/contraction.h"
#include "ops/primitives/conversion.h"
#include "ops/primitives/dims.h"
#include "ops/primitives/elementwise.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/reduce.h"
#include "support/error.h"

// What formulas are made of: the common primitives, and helpers that are no operators themselves.

namespace isomorph {

using Values = std::vector<Value>;

/// The options or operands of a formula make no sense.
[[noreturn]] inline void bad_argument(std::string cause) {
  fail({.code = ErrorCode::invalid_model,
        .cause = std::move(cause),
        .remedy = "correct the operator's arguments, or export the model again"});
}

inline void expect_count(std::size_t given, std::size_t needed, std::string_view what) {
  if (given != needed) bad_argument(fmt::format("there are {} {}, but {} are needed", given, what, needed));
}

/// Entry `position` along `axis`, without that axis.
inline Value entry(const Value& x, std::int64_t axis, std::int64_t position) {
  return squeeze(slice(x, axis, position, 1), {axis});
}

/// `y` plus a vector along `axis`, if there is one.
inline Value plus_bias(const Value& y, const Value& bias, std::int64_t axis) {
  if (!bias) return y;
  const Expr& extent = y.shape()[normalize_axis(axis, y.rank())];
  return y + along_axis(widened(require_shape(bias, {extent}, "the bias")), axis, y.rank());
}

}  // namespace isomorph
