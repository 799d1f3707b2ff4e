#pragma once

#include <optional>
#include <string>

#include "import/audience.h"
#include "ir/structural.h"

// Kernels' objects on disk. A key's whole encoding is compared on a hit.

namespace isomorph {

std::string hex_digest(std::string_view text);

std::optional<std::string> find_object(const StructuralKey& key, Audience audience);
void store_object(const StructuralKey& key, Audience audience, const std::string& object);

}  // namespace isomorph
