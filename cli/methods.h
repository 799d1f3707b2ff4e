#pragma once

#include <string>
#include <string_view>

// What the names of kernels' methods, such as "winograd 4x4 6x4", tell a reader of a profile.

namespace isomorph::cli {

/// Of the method's first word.
std::string explain_kind(std::string_view method, bool is_builtin);
/// Of the sizes and types that follow it; empty if there are none.
std::string explain_choices(std::string_view method);
/// Why a kernel may be faster than the machine's peak; empty if it cannot.
std::string_view peak_note(std::string_view method);

}  // namespace isomorph::cli
