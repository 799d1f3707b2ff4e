#include "import/audience.h"

#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <filesystem>

#include "os/file.h"

namespace isomorph {
namespace {

namespace fs = std::filesystem;

/// Whether the group and the others both have the right, and no access list could take it from one of them.
bool grants_everyone(const fs::path& path, mode_t right) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && (status.st_mode & status.st_mode >> 3 & right) != 0 &&
         getxattr(path.c_str(), "system.posix_acl_access", nullptr, 0) <= 0;
}

}  // namespace

void Readers::add(const File& file) {
  std::error_code gone;
  const fs::path path = fs::canonical(file.path(), gone);
  const bool is_there = leads_to(path, file.status());
  if (!is_there && !file.status().has_name) most_ = Audience::process;  // Such as a file in memory.
  if (!is_there || !grants_everyone(path, S_IROTH)) most_ = std::min(most_, Audience::user);
  for (fs::path folder = path; folder.has_relative_path();) {
    folder = folder.parent_path();
    if (!grants_everyone(folder, S_IXOTH)) closed_folders_.insert(folder / "");
  }
}

Audience Readers::audience_in(const std::string& folder) const {
  std::error_code unknown;
  const std::string place = fs::weakly_canonical(fs::absolute(folder, unknown), unknown) / "";
  const auto guards_it_too = [&](const std::string& closed) {
    // One that has been deleted since would be made again, and open.
    return place.starts_with(closed) && fs::exists(closed, unknown) && !grants_everyone(closed, S_IXOTH);
  };
  return std::ranges::all_of(closed_folders_, guards_it_too) ? most_ : std::min(most_, Audience::user);
}

}  // namespace isomorph
