#pragma once

#include <optional>
#include "ir/builder.h"

namespace isomorph {

/// A Builder::Folder. Gives the constant result of a call whose operands are constants, unless it has an effect, would
/// fault, takes long, or is far larger than its operands. Small integer tensors made of dimensions fold to their
/// expressions.
std::optional<Value> fold_call(const Call& call, const Type& type);

}  // namespace isomorph
