#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "import/audience.h"
#include "os/mapped_file.h"

namespace isomorph {

// Files under $ISOMORPH_CACHE_DIR, or else $XDG_CACHE_HOME/isomorph. An entry appears whole or not at all, so
// processes may share the folder. A name is "models/" or "kernels/" and a digest. Readers check entries for damage.

/// Empty if the environment names no place for it.
std::string cache_folder();

/// Null unless there is such an entry for that audience or a wider one, which belongs to this user or root and which
/// nobody else can write.
std::shared_ptr<const MappedFile> read_cache(const std::string& name, Audience audience);

/// Stores what `fill` writes, or nothing if the cache is read-only or full. Only an entry for everyone can be read by
/// other users.
void write_cache(const std::string& name, Audience audience, const std::function<void(const ByteSink&)>& fill);

struct CacheUsage {
  struct Part {
    std::string name;
    std::int64_t entries = 0;
    std::int64_t bytes = 0;
  };
  std::string folder;
  std::int64_t limit;  ///< In bytes, from $ISOMORPH_CACHE_MB.
  std::vector<Part> parts;
};

CacheUsage cache_usage();
/// Deletes every entry, and no other file.
void clear_cache();

/// Stands for the source code of this build of the compiler.
std::string_view build_digest();

}  // namespace isomorph
