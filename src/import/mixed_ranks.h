#pragma once

#include <string_view>

namespace isomorph {

/// In the shape that ImportFacts gives a sequence's elements, the name of each axis that only some of them have.
constexpr std::string_view axis_of_some_elements = "(some)";

}  // namespace isomorph
