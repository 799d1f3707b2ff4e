#pragma once

#include <cstddef>

#include "support/error.h"

namespace isomorph {

/// What users are told of a std::bad_alloc.
inline Error out_of_memory() {
  return Error({.code = ErrorCode::out_of_memory,
                .cause = "the process ran out of memory",
                .remedy = "give it more memory, or use smaller inputs or a smaller model"});
}

/// Throws `out_of_memory` unless the process could have `bytes` more. For use before code that aborts when it cannot.
void expect_spare_memory(std::size_t bytes);

}  // namespace isomorph
