#pragma once

#include <functional>
#include <span>
#include <string_view>

namespace isomorph {

/// Each fuzzer defines it: reads `file` as the product would. It may refuse with an Error; an internal one, or any
/// other exception, is a fault.
void read_file(std::string_view file);

/// Makes a fault of any Error in `step`.
void expect_no_error(const std::function<void()>& step);

inline std::span<const std::byte> bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

}  // namespace isomorph
