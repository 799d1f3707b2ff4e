#include "driver/disk_cache.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "runtime/pages.h"
#include "support/error.h"

namespace isomorph {
namespace {

/// Empty if the environment names no place for it.
std::filesystem::path entry_path(const std::string& name) {
  for (const auto& [variable, below] :
       {std::pair{"ISOMORPH_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "isomorph"}, {"HOME", ".cache/isomorph"}}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder != '\0') return std::filesystem::path(folder) / below / name;
  }
  return {};
}

}  // namespace

std::shared_ptr<const MappedFile> read_cache(const std::string& name) {
  const std::string path = entry_path(name);
  try {
    // Most misses end at the first test, which is far cheaper than an exception.
    return access(path.c_str(), R_OK) == 0 ? MappedFile::open(path) : nullptr;
  } catch (const Error&) {
    return nullptr;
  }
}

void write_cache(const std::string& name, const std::function<void(const ByteSink&)>& fill) {
  const std::filesystem::path path = entry_path(name);
  if (path.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  std::string draft = path.string() + ".XXXXXX";
  const int descriptor = mkstemp(draft.data());
  if (descriptor < 0) return;

  const auto discard = [&](std::FILE* file) {
    std::fclose(file);
    unlink(draft.c_str());
  };
  // Whole 2 MB writes let the system keep the entry on large pages, which makes its weights a few percent faster.
  const auto buffer = std::make_unique_for_overwrite<char[]>(huge_page);
  const std::unique_ptr<std::FILE, decltype(discard)> file(fdopen(descriptor, "wb"), discard);
  std::setvbuf(file.get(), buffer.get(), _IOFBF, huge_page);
  fill([&](std::span<const std::byte> bytes) {
    if (!bytes.empty()) std::fwrite(bytes.data(), 1, bytes.size(), file.get());
  });
  if (std::fflush(file.get()) == 0 && std::ferror(file.get()) == 0) std::rename(draft.c_str(), path.c_str());
}

}  // namespace isomorph
