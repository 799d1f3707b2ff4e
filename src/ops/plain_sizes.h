#pragma once

#include <string>

namespace isomorph {

/// A message with "?" for each size that is a choice among others, as broadcasts make. Its formula tells a reader
/// nothing.
std::string with_plain_sizes(std::string message);

}  // namespace isomorph
