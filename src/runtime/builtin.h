#pragma once

#include <span>
#include <string_view>

#include "runtime/object.h"

namespace isomorph {

/// The one routine behind an operator that has no formula. It gets the call's operands, then one object for each
/// attribute in field order: integers, flags, enumerators, data types and dimensions as i64 tensors, reals as f64,
/// text as string tensors; lists have rank 1 and the rest rank 0. Saved programs name builtins, so they are add-only.
using Builtin = Object (*)(std::span<const Object> arguments);

/// For `const bool registered = register_builtin(...)` beside the routine.
bool register_builtin(std::string_view name, Builtin routine);
/// Null if there is none.
Builtin find_builtin(std::string_view name);

}  // namespace isomorph
