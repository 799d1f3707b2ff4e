#include "support/error.h"

#include <fmt/core.h>

#include <utility>

namespace isomorph {

std::string_view name_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::bad_file: return "bad-file";
    case ErrorCode::invalid_model: return "invalid-model";
    case ErrorCode::unsupported: return "unsupported";
    case ErrorCode::type_mismatch: return "type-mismatch";
    case ErrorCode::shape_mismatch: return "shape-mismatch";
    case ErrorCode::bad_input: return "bad-input";
    case ErrorCode::bad_value: return "bad-value";
    case ErrorCode::bad_option: return "bad-option";
    case ErrorCode::syntax: return "syntax";
    case ErrorCode::out_of_memory: return "out-of-memory";
    case ErrorCode::limit: return "limit";
    case ErrorCode::io: return "io";
    case ErrorCode::interrupted: return "interrupted";
    case ErrorCode::broken_assumption: return "broken-assumption";
    case ErrorCode::internal: break;
  }
  return "internal";
}

Error::Error(Diagnostic diagnostic) : diagnostic_(std::move(diagnostic)) {
  text_ = fmt::format("error[{}]{}{}\n  cause:  {}", name_of(diagnostic_.code), diagnostic_.where.empty() ? "" : ": ",
                      diagnostic_.where, diagnostic_.cause);
  if (!diagnostic_.remedy.empty()) text_ += "\n  remedy: " + diagnostic_.remedy;
}

Error Error::at(std::string_view where) const {
  Diagnostic placed = diagnostic_;
  if (placed.where.empty()) placed.where = where;
  return Error(std::move(placed));
}

void fail(Diagnostic diagnostic) { throw Error(std::move(diagnostic)); }

void internal_error(std::string_view what) {
  fail({.code = ErrorCode::internal,
        .cause = std::string(what),
        .remedy = "this is a bug in isomorph: please report it with the model; opt_level=0 may avoid it"});
}

}  // namespace isomorph
