#pragma once

#include <string>
#include <string_view>

namespace isomorph {

/// In upper or lower case, by the system's table of Unicode's simple mappings. Bytes that are not UTF-8 stay as they
/// are.
std::string in_case(std::string_view text, bool upper);

}  // namespace isomorph
