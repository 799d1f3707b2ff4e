#include "os/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "support/error.h"
#include "support/limits.h"

namespace isomorph {
namespace {

int open_for_reading(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) refuse_unreadable_file(path, std::strerror(errno));
  return descriptor;
}

}  // namespace

File::File(const std::string& path) : File(open_for_reading(path), path) {}

File::File(int descriptor, std::string path) : descriptor_(descriptor), path_(std::move(path)) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) refuse_unreadable_file(path_, std::strerror(errno));
  if (!S_ISREG(status.st_mode)) {
    refuse_unreadable_file(path_, S_ISDIR(status.st_mode) ? "it is a directory" : "it is not a regular file");
  }
  limits::file_bytes.check(status.st_size, path_);
  status_ = {.device = status.st_dev,
             .inode = status.st_ino,
             .size = static_cast<std::size_t>(status.st_size),
             .owner = status.st_uid,
             .permissions = status.st_mode & ACCESSPERMS,
             .has_name = status.st_nlink > 0};
}

bool File::is_on_read_only_file_system() const {
  struct statvfs system{};
  return fstatvfs(descriptor(), &system) == 0 && (system.f_flag & ST_RDONLY) != 0;
}

void File::read(std::size_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(descriptor(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) refuse_unreadable_file(path_, std::strerror(errno));
    if (count == 0) refuse_changed_file(path_);
    offset += count;
    bytes = bytes.subspan(count);
  }
}

bool leads_to(const std::string& path, const FileStatus& file) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && status.st_dev == file.device && status.st_ino == file.inode;
}

void refuse_unreadable_file(const std::string& path, const std::string& why) {
  fail({.code = ErrorCode::io,
        .cause = "the file cannot be read: " + why,
        .remedy = "check the path and its permissions",
        .where = path});
}

void refuse_changed_file(const std::string& path) {
  fail({.code = ErrorCode::io,
        .cause = "the file has changed since it was opened, and its earlier content is still needed",
        .remedy =
            "compile or load the model again; to replace a file in use, write the new one beside it and rename that",
        .where = path});
}

}  // namespace isomorph
