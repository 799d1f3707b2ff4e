#pragma once

#include "ir/builder.h"

namespace isomorph {

/// alpha * a * b + beta * c, where `c` may be empty. Integers stay exact unless a factor is a fraction.
Value gemm(const Value& a, const Value& b, const Value& c, double alpha, double beta, bool transpose_a,
           bool transpose_b);
/// Each row of `x` times those of the matrices `weights` that its row of `choices` names: [rows, choices, columns].
Value chosen_matmul(const Value& x, const Value& weights, const Value& choices, const Value& bias, bool transposed);
/// The squared Euclidean distance from each row of `a` to each row of `b`.
Value squared_distances(const Value& a, const Value& b);
/// As numpy.einsum.
Value einsum(std::string equation, const std::vector<Value>& operands);

}  // namespace isomorph
