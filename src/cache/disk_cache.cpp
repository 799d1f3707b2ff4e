#include "cache/disk_cache.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <utility>
#include <vector>

#include "os/atomic_file.h"
#include "os/pages.h"
#include "os/permissions.h"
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
std::string private_name(const std::string& name) { return fmt::format("{}{:08x}", name, user_number()); }

/// Whoever can write in the cache could otherwise have any folder filled, or emptied.
bool is_folder_and_no_link(const std::filesystem::path& part) {
  std::error_code absent;
  return is_directory(symlink_status(part, absent));
}

struct CacheEntry {
  std::int64_t used;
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
    if (const auto status = is_digest ? status_of(entry->path()) : std::nullopt) {
      entries.push_back({status->last_use, static_cast<std::int64_t>(status->size), entry->path()});
    }
  }
  return entries;
}

/// Deletes the entries that were used longest ago, until the rest fit. Whoever has one mapped keeps it.
void make_room(const std::filesystem::path& part, std::int64_t room) {
  std::vector<CacheEntry> entries = entries_in(part);
  std::ranges::sort(entries, std::greater(), &CacheEntry::used);
  for (const auto& [used, bytes, path] : entries) {
    if (std::error_code refused; bytes > room) {
      std::filesystem::remove(path, refused);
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
    if (folder != nullptr && std::filesystem::path(folder).is_absolute()) return std::filesystem::path(folder) / below;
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
      std::error_code problem;
      if (std::filesystem::remove(entry.path, problem) || !problem) continue;
      fail({.code = ErrorCode::io,
            .cause = fmt::format("the entry cannot be deleted: {}", problem.message()),
            .remedy = "check the permissions of its folder",
            .where = entry.path});
    }
  }
}

}  // namespace isomorph
