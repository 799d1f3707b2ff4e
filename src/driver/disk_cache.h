#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "runtime/executable_file.h"

namespace isomorph {

// Files under $ISOMORPH_CACHE_DIR, or else $XDG_CACHE_HOME/isomorph. An entry appears whole or not at all, so
// processes may share the folder. Readers check entries for damage.

/// Null if there is no such entry.
std::shared_ptr<const MappedFile> read_cache(const std::string& name);

/// Stores what `fill` writes, or nothing if the cache is read-only or full.
void write_cache(const std::string& name, const std::function<void(const ByteSink&)>& fill);

/// Stands for the source code of this build of the compiler.
std::string_view build_digest();

}  // namespace isomorph
