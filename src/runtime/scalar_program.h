#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/dtype.h"

namespace isomorph::vm {

/// Add-only. Most mean what the Op of the same name means.
enum class ScalarOp : std::uint8_t {
  constant,  ///< `a` itself.
  symbol,    ///< The frame's size numbered `a`.
  cast,      ///< From the DType in `b`.
  f32_bits,
  select,
  add,
  subtract,
  multiply,
  divide,
  remainder,
  min,
  max,
  negate,
  abs,
  equal,
  less,
  less_equal,
  bit_and,
  bit_or,
  bit_xor,
  bit_not,
  floor,
  ceil,
  round,
  trunc,
  sqrt,
};

/// Operands are the numbers of earlier steps. `dtype` is that of the result or, in a comparison, of the operands.
struct ScalarStep {
  ScalarOp op;
  DType dtype;
  std::int64_t a = 0;
  std::int32_t b = 0;
  std::int32_t c = 0;
};

/// Formulas of sizes. A float is held as the bits of an f64. Indices saturate, so that a size that is too large
/// stays so.
using ScalarProgram = std::vector<ScalarStep>;

/// Sets `values` to the result of each step.
void evaluate(const ScalarProgram& program, const std::int64_t* sizes, std::vector<std::int64_t>& values);

/// The value of one step as a formula, cut short if it is long.
std::string to_string(const ScalarProgram& program, std::int64_t step);

}  // namespace isomorph::vm
