#pragma once

#include <span>
#include <string>
#include <string_view>

namespace isomorph {

/// Throws the shape mismatch that `message` describes, with each "{}" replaced by the next of `sizes`.
[[noreturn]] void fail_check(std::string_view message, std::span<const std::string> sizes);

}  // namespace isomorph
