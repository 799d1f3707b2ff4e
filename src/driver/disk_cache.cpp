#include "driver/disk_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <tuple>
#include <vector>

#include "driver/atomic_file.h"
#include "runtime/pages.h"
#include "support/error.h"

namespace isomorph {
namespace {

constexpr std::int64_t max_cache_bytes = std::int64_t{10} << 30;

/// Empty if the environment names no place for it.
std::filesystem::path cache_folder() {
  for (const auto& [variable, below] :
       {std::pair{"ISOMORPH_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "isomorph"}, {"HOME", ".cache/isomorph"}}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder != '\0') return std::filesystem::path(folder) / below;
  }
  return {};
}

/// Deletes the entries that were used longest ago, until the rest fit. Whoever has one mapped keeps it.
void make_room(const std::filesystem::path& folder) {
  std::vector<std::tuple<std::time_t, std::int64_t, std::string>> entries;
  std::error_code problem;
  for (std::filesystem::directory_iterator entry(folder, problem), end; entry != end; entry.increment(problem)) {
    struct stat status{};
    const bool is_ours = entry->path().stem().string().size() == Digest().hex().size();
    if (is_ours && stat(entry->path().c_str(), &status) == 0) {
      entries.emplace_back(std::max(status.st_atime, status.st_mtime), status.st_size, entry->path());
    }
  }
  std::ranges::sort(entries, std::greater());
  std::int64_t total = 0;
  for (const auto& [used, bytes, path] : entries) {
    total += bytes;
    if (total > max_cache_bytes) unlink(path.c_str());
  }
}

}  // namespace

std::shared_ptr<const MappedFile> read_cache(const std::string& name) {
  const std::filesystem::path folder = cache_folder();
  if (folder.empty()) return nullptr;
  const std::string path = folder / name;
  try {
    // Most misses end at the first test, which is far cheaper than an exception.
    return access(path.c_str(), R_OK) == 0 ? MappedFile::open(path) : nullptr;
  } catch (const Error&) {
    return nullptr;
  }
}

void write_cache(const std::string& name, const std::function<void(const ByteSink&)>& fill) {
  const std::filesystem::path folder = cache_folder();
  if (folder.empty()) return;
  const std::filesystem::path path = folder / name;
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  try {
    // Small entries are many, and add little.
    if (write_atomically(path, FileUse::cache, fill) > static_cast<std::int64_t>(huge_page))
      make_room(path.parent_path());
  } catch (const Error& error) {
    if (error.diagnostic().code != ErrorCode::io) throw;
  }
}

}  // namespace isomorph
