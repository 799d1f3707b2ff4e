#pragma once

#include <functional>
#include <optional>

#include "kernels/builder.h"

namespace isomorph {

/// How a contraction multiplies. Narrow factors go several to a 32-bit word, and a step of the reduction is one word.
struct Factors {
  DType input = DType::f32;
  DType weight = DType::f32;
  DType sum = DType::f32;
  std::optional<Dot> dot;

  /// For a dense contraction of f32, bf16 or u8 inputs.
  static Factors of(DType input, const Machine& machine);

  int per_word() const { return size_of(DType::i32) / size_of(input); }
  Expr multiply_add(KernelBuilder& kernel, const Expr& inputs, const Expr& weights, const Expr& sums) const;
};

/// The i32 with the elements `element(word * count)`, `element(word * count + 1)`... as `dtype`, of which `count` fit.
/// Those from `limit` on are zero.
Expr word_of(DType dtype, const Expr& word, const Expr& limit, const std::function<Expr(const Expr&)>& element);

}  // namespace isomorph
