#pragma once

#include <memory>
#include <string_view>

namespace isomorph {

/// A copy of `image`, which must not be empty, that starts a page. It can be run, and never written.
std::shared_ptr<const char> executable_copy(std::string_view image);

}  // namespace isomorph
