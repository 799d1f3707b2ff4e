#include "os/permissions.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "support/error.h"

namespace isomorph {

std::uint32_t user_number() { return geteuid(); }

bool is_open_to_everyone(const std::filesystem::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return false;
  // The group and the others must both have the right, with no access list to take it from one of them.
  const mode_t right = S_ISDIR(status.st_mode) ? S_IXOTH : S_IROTH;
  return (status.st_mode & status.st_mode >> 3 & right) != 0 &&
         getxattr(path.c_str(), "system.posix_acl_access", nullptr, 0) <= 0;
}

void make_folders(const std::filesystem::path& folder) {
  std::filesystem::path made;
  for (const std::filesystem::path& step : folder) mkdir((made /= step).c_str(), 0755);
}

std::shared_ptr<const MappedFile> map_if_trusted(const std::filesystem::path& path) {
  const Descriptor part(open(path.parent_path().c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  const int descriptor = openat(part.number(), path.filename().c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return nullptr;
  try {
    const File file(descriptor, path);
    struct stat status{};
    const bool is_trusted = fstat(descriptor, &status) == 0 && (status.st_uid == geteuid() || status.st_uid == 0) &&
                            (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
    return is_trusted ? std::make_shared<const MappedFile>(file) : nullptr;
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace isomorph
