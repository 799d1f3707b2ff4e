#pragma once

#include <span>
#include <string>

namespace isomorph {

/// One shared object from `objects`, of which there is at least one. It imports nothing and has no relocations.
std::string link_objects(std::span<const std::string> objects);

}  // namespace isomorph
