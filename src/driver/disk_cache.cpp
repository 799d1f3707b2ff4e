#include "driver/disk_cache.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <utility>
#include <vector>

#include "driver/atomic_file.h"
#include "runtime/pages.h"
#include "support/bad_option.h"
#include "support/error.h"

namespace isomorph {
namespace {

constexpr std::array parts{"models", "kernels"};

std::int64_t cache_limit() {
  const char* setting = std::getenv("ISOMORPH_CACHE_MB");
  const std::string_view text = setting != nullptr && *setting != '\0' ? setting : "10240";
  std::uint32_t megabytes = 0;
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), megabytes);
  if (problem != std::errc() || end != text.data() + text.size()) {
    bad_option(fmt::format("ISOMORPH_CACHE_MB is \"{}\"", text), "set it to a whole number of megabytes");
  }
  return std::int64_t{megabytes} << 20;
}

/// Kernels are small, and too many would take long to list.
std::int64_t limit_of(const std::filesystem::path& part) {
  const std::int64_t for_kernels = cache_limit() / 20;
  return part.filename() == "kernels" ? for_kernels : cache_limit() - for_kernels;
}

/// Empty if the environment names no place for it.
std::filesystem::path cache_folder() {
  for (const auto& [variable, below] :
       {std::pair{"ISOMORPH_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "isomorph"}, {"HOME", ".cache/isomorph"}}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder != '\0') return std::filesystem::path(folder) / below;
  }
  return {};
}

struct CacheEntry {
  std::time_t used;
  std::int64_t bytes;
  std::string path;
};

/// With the drafts that killed processes left behind.
std::vector<CacheEntry> entries_in(const std::filesystem::path& part) {
  std::vector<CacheEntry> entries;
  std::error_code problem;
  for (std::filesystem::directory_iterator entry(part, problem), end; entry != end; entry.increment(problem)) {
    const std::string stem = entry->path().stem();
    const bool is_digest = stem.size() >= 16 && stem.find_first_not_of("0123456789abcdef") == std::string::npos;
    if (struct stat status{}; is_digest && stat(entry->path().c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
      entries.push_back({std::max(status.st_atime, status.st_mtime), status.st_size, entry->path()});
    }
  }
  return entries;
}

/// Deletes the entries that were used longest ago, until the rest fit. Whoever has one mapped keeps it.
void make_room(const std::filesystem::path& part, std::int64_t room) {
  std::vector<CacheEntry> entries = entries_in(part);
  std::ranges::sort(entries, std::greater(), &CacheEntry::used);
  for (const auto& [used, bytes, path] : entries) {
    if (bytes > room) {
      unlink(path.c_str());
    } else {
      room -= bytes;
    }
  }
}

std::filesystem::path required_folder() {
  std::filesystem::path folder = cache_folder();
  if (!folder.empty()) return folder;
  fail({.code = ErrorCode::io, .cause = "there is no cache, as HOME is not set", .remedy = "set ISOMORPH_CACHE_DIR"});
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
  const std::int64_t limit = limit_of(path.parent_path());
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  try {
    const std::int64_t bytes = write_atomically(path, FileUse::cache, fill);
    // Listing is slow, so it is done about once in every `interval` bytes. The name casts the lot, and so
    // processes need share no count.
    const std::int64_t interval = std::clamp<std::int64_t>(limit / 16, 1, huge_page);
    if (std::cmp_less(std::hash<std::string>()(name) % interval, bytes)) make_room(path.parent_path(), limit);
  } catch (const Error& error) {
    if (error.diagnostic().code != ErrorCode::io) throw;
  }
}

CacheUsage cache_usage() {
  CacheUsage usage{.folder = (required_folder() / "").parent_path(), .limit = cache_limit()};
  for (const char* name : parts) {
    CacheUsage::Part& part = usage.parts.emplace_back(CacheUsage::Part{name});
    for (const CacheEntry& entry : entries_in(required_folder() / name)) {
      ++part.entries;
      part.bytes += entry.bytes;
    }
  }
  return usage;
}

void clear_cache() {
  for (const char* name : parts) {
    for (const CacheEntry& entry : entries_in(required_folder() / name)) {
      if (unlink(entry.path.c_str()) == 0 || errno == ENOENT) continue;
      fail({.code = ErrorCode::io,
            .cause = fmt::format("the entry cannot be deleted: {}", std::strerror(errno)),
            .remedy = "check the permissions of its folder",
            .where = entry.path});
    }
  }
}

}  // namespace isomorph
