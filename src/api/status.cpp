#include <new>

#include "handles.h"
#include "support/error.h"

namespace isomorph::api {
namespace {

thread_local std::string last_error;

isomorph_status status_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::bad_option: return ISOMORPH_BAD_ARGUMENT;
    case ErrorCode::bad_file:
    case ErrorCode::invalid_model:
    case ErrorCode::syntax: return ISOMORPH_BAD_FILE;
    case ErrorCode::type_mismatch:
    case ErrorCode::shape_mismatch:
    case ErrorCode::bad_input:
    case ErrorCode::bad_value: return ISOMORPH_BAD_INPUT;
    case ErrorCode::unsupported: return ISOMORPH_UNSUPPORTED;
    case ErrorCode::io: return ISOMORPH_IO;
    case ErrorCode::out_of_memory:
    case ErrorCode::limit: return ISOMORPH_EXHAUSTED;
    default: return ISOMORPH_INTERNAL;
  }
}

}  // namespace

isomorph_status status_of_exception() {
  try {
    throw;
  } catch (const Error& error) {
    last_error = error.what();
    return status_of(error.diagnostic().code);
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";  // Short enough to need none.
    return ISOMORPH_EXHAUSTED;
  } catch (const std::exception& error) {
    last_error = error.what();
    return ISOMORPH_INTERNAL;
  }
}

}  // namespace isomorph::api

const char* isomorph_last_error() { return isomorph::api::last_error.c_str(); }

const char* isomorph_version() { return ISOMORPH_VERSION; }
