#pragma once

#include "ops/primitives/quantized.h"

namespace isomorph {

/// A BlockMatMul with one of `sets` of weights, whose columns lie end to end. Only that one is read.
struct ChosenBlockMatMul {
  static constexpr std::string_view name = "chosen_block_matmul";
  static constexpr std::array fields{"bits", "sets", "chosen"};
  static constexpr Access access = Access::window;
  std::int64_t bits;
  std::int64_t sets;
  Expr chosen;

  TensorType infer(const TensorType& rows, const TensorType& codes, const TensorType& scales, const TensorType& zeros,
                   const TensorType& row_scales) const;
  Expr element(const Index& at, const View& rows, const View& codes, const View& scales, const View& zeros,
               const View& row_scales) const;

  /// The nearest set that exists.
  Expr set() const { return clamp(chosen, 0, sets - 1); }
};

inline bool multiplies_blocks(const OpDef* op) {
  return op == op_of<BlockMatMul>() || op == op_of<ChosenBlockMatMul>();
}

/// As `block_matmul`.
Value chosen_block_matmul(const ChosenBlockMatMul& op, const Value& x, const Quantized& weights, bool rounds_rows);

}  // namespace isomorph
