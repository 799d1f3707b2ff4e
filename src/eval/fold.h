#pragma once

#include <cstdint>
#include <optional>
#include <unordered_set>

#include "ir/builder.h"

namespace isomorph {

/// A Builder::Folder. Gives the constant result of a call whose operands are constants, unless it has an effect, would
/// fault, takes long, or is far larger than its operands. Small integer tensors made of dimensions fold to their
/// expressions.
std::optional<Value> fold_call(const Call& call, const Type& type);

/// A small integer or bool result as index expressions, if dimensions and constants decide it. Where the two agree
/// only for sizes of ordinary magnitude, as after a cast to i32 or f32, that is assumed and checked (see
/// ops/primitives/check.h).
std::optional<Value> fold_to_dimensions(const Call& call, const TensorType& type);

/// Folds as `fold_call` does. That lets a result be twice its operands, so a short chain of calls could fill any
/// memory: this refuses to make far more than the weights that it has been given.
class BoundedFolder {
 public:
  std::optional<Value> operator()(const Call& call, const Type& type);

 private:
  std::unordered_set<std::uint64_t> results_;  ///< By serial number, which keeps none alive.
  std::int64_t allowance_ = 0;
  std::int64_t total_ = 0;
};

}  // namespace isomorph
