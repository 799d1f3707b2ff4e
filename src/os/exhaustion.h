#pragma once

#include <cstddef>

#include "support/error.h"

namespace isomorph {

/// What users are told of a std::bad_alloc.
Error out_of_memory();

/// Throws `out_of_memory` unless the process could have `bytes` more. For use before code that aborts when it cannot.
void expect_spare_memory(std::size_t bytes);

}  // namespace isomorph
