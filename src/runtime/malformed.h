#pragma once

#include <span>

#include "runtime/executable.h"
#include "runtime/object.h"

namespace isomorph {

/// Before any work on a call: an Error if the sizes of its arguments show that no variant would take it.
void refuse_if_malformed(const Executable& executable, std::span<const Object> arguments);

/// For a call that has broken an assumption of `executable`.
void refuse_if_general_is_blocked(const Executable& executable);

}  // namespace isomorph
