#include "cache/disk_cache.h"

#include <fcntl.h>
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

#include "cache/atomic_file.h"
#include "os/file.h"
#include "os/pages.h"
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

/// A private entry has a name of its own, so that it never stands in the way of a public one, or of another user's.
std::string private_name(const std::string& name) { return fmt::format("{}{:08x}", name, geteuid()); }

/// Whoever can write in the cache could otherwise have any folder filled, or emptied.
bool is_folder_and_no_link(const std::filesystem::path& part) {
  struct stat status{};
  return lstat(part.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

/// Whatever the umask, nobody else may write in them.
void make_folders(const std::filesystem::path& folder) {
  std::filesystem::path made;
  for (const std::filesystem::path& step : folder) mkdir((made /= step).c_str(), 0755);
}

/// Judges the file that was opened, so it does not matter who can rename or replace it. No link is followed, as one
/// could lead to a file of this user's whose content somebody else chose.
std::shared_ptr<const MappedFile> map_if_trusted(const std::filesystem::path& path) {
  const Descriptor part(open(path.parent_path().c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  const int descriptor = openat(part.number(), path.filename().c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return nullptr;
  try {
    const File file(descriptor, path);
    const FileStatus& status = file.status();
    const bool is_trusted =
        (status.owner == geteuid() || status.owner == 0) && (status.permissions & (S_IWGRP | S_IWOTH)) == 0;
    return is_trusted ? std::make_shared<const MappedFile>(file) : nullptr;
  } catch (const Error&) {
    return nullptr;
  }
}

struct CacheEntry {
  std::time_t used;
  std::int64_t bytes;
  std::string path;
};

/// With the drafts that killed processes left behind.
std::vector<CacheEntry> entries_in(const std::filesystem::path& part) {
  std::vector<CacheEntry> entries;
  if (!is_folder_and_no_link(part)) return entries;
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
  fail({.code = ErrorCode::io,
        .cause = "there is no cache, as HOME is not set to an absolute path",
        .remedy = "set ISOMORPH_CACHE_DIR"});
}

}  // namespace

std::string cache_folder() {
  const char* chosen = std::getenv("ISOMORPH_CACHE_DIR");
  if (chosen != nullptr && *chosen != '\0') return chosen;
  for (const auto& [variable, below] : {std::pair{"XDG_CACHE_HOME", "isomorph"}, {"HOME", ".cache/isomorph"}}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder == '/') return std::filesystem::path(folder) / below;
  }
  return {};
}

std::shared_ptr<const MappedFile> read_cache(const std::string& name, Audience audience) {
  const std::filesystem::path folder = cache_folder();
  if (folder.empty()) return nullptr;
  const auto own = audience == Audience::everyone ? nullptr : map_if_trusted(folder / private_name(name));
  return own ? own : map_if_trusted(folder / name);
}

void write_cache(const std::string& name, Audience audience, const std::function<void(const ByteSink&)>& fill) {
  const std::filesystem::path folder = cache_folder();
  if (folder.empty()) return;
  const bool is_public = audience == Audience::everyone;
  const std::filesystem::path path = folder / (is_public ? name : private_name(name));
  const std::int64_t limit = limit_of(path.parent_path());
  make_folders(path.parent_path());
  if (!is_folder_and_no_link(path.parent_path())) return;
  try {
    const std::int64_t bytes = write_atomically(path, is_public ? FileUse::public_cache : FileUse::private_cache, fill);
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
