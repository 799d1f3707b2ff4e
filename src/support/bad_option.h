#pragma once

#include "support/error.h"

namespace isomorph {

[[noreturn]] inline void bad_option(std::string cause, std::string remedy) {
  fail({.code = ErrorCode::bad_option, .cause = std::move(cause), .remedy = std::move(remedy)});
}

}  // namespace isomorph
