#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/builder.h"
#include "runtime/object.h"

namespace isomorph {

/// Runs the function `main` of a module in normal form, from the operators' formulas alone.
Object interpret(const Term& module, std::span<const Object> arguments);

/// A Builder::Folder. Gives the constant result of a call whose operands are constants, unless it has an effect, would
/// fault, takes long, or is far larger than its operands. Small integer tensors made of dimensions fold to their
/// expressions.
std::optional<Value> fold_call(const Call& call, const Type& type);

}  // namespace isomorph
