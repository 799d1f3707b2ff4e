#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// How the text form spells its smallest parts.

namespace isomorph {

/// In double quotes, with `\"`, `\\` and `\xNN` for what is not printable ASCII.
std::string in_quotes(std::string_view text);

/// The bits of `value`, which are the same for every NaN.
std::int64_t canonical_bits(double value);

}  // namespace isomorph
