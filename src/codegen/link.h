#pragma once

#include <span>
#include <string>

namespace isomorph {

/// One shared object from `objects`, with no undefined symbol. It touches LLVM's global options, so nothing else may
/// use LLVM meanwhile.
std::string link_objects(std::span<const std::string> objects);

}  // namespace isomorph
