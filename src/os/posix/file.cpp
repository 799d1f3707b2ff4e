#include "os/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "os/mapped_file.h"
#include "os/pages.h"
#include "support/limits.h"

namespace isomorph {
namespace {

int open_for_reading(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) refuse_unreadable_file(path, std::strerror(errno));
  return descriptor;
}

FileStatus summary_of(const struct stat& status) {
  return {.device = status.st_dev,
          .inode = status.st_ino,
          .size = static_cast<std::size_t>(status.st_size),
          .last_use = std::max(status.st_atime, status.st_mtime),
          .has_name = status.st_nlink > 0};
}

const char* scratch_folder() {
  const char* folder = std::getenv("TMPDIR");
  return folder != nullptr ? folder : "/var/tmp";
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

File::File(const std::string& path) : File(open_for_reading(path), path) {}

File::File(int descriptor, std::string path) : descriptor_(descriptor), path_(std::move(path)) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) refuse_unreadable_file(path_, std::strerror(errno));
  if (!S_ISREG(status.st_mode)) {
    refuse_unreadable_file(path_, S_ISDIR(status.st_mode) ? "it is a directory" : "it is not a regular file");
  }
  limits::file_bytes.check(status.st_size, path_);
  status_ = summary_of(status);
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

std::optional<FileStatus> status_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return summary_of(status);
}

std::span<const std::byte> MappedFile::map(const File& file) {
  void* address = mmap(nullptr, file.status().size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (address == MAP_FAILED && errno == ENOMEM) throw out_of_memory().at(file.path());
  if (address == MAP_FAILED) refuse_unreadable_file(file.path(), std::strerror(errno));
  return {static_cast<const std::byte*>(address), file.status().size};
}

void MappedFile::unmap() const { munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size()); }

void MappedFile::drop(const std::byte* page, std::size_t bytes) {
  madvise(const_cast<std::byte*>(page), bytes, MADV_DONTNEED);
}

void MappedFile::copy_guarded(std::span<const std::byte> from, std::byte* to, const std::string& path) {
  // Through a pipe: where the process would get SIGBUS, the system call fails instead.
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) refuse_unreadable_file(path, std::strerror(errno));
  const Descriptor outlet(ends[0]);
  const Descriptor inlet(ends[1]);
  for (std::size_t done = 0; done < from.size();) {
    const ssize_t count = write(inlet.number(), &from[done], from.size() - done);
    if (count < 0 && errno == EFAULT) refuse_changed_file(path);
    if (count < 0 || read(outlet.number(), to + done, count) != count)
      refuse_unreadable_file(path, std::strerror(errno));
    done += count;
  }
}

ScratchFile::ScratchFile() : descriptor_(open(scratch_folder(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600)) {}

bool ScratchFile::write(std::size_t offset, std::span<const std::byte> bytes) const {
  return pwrite(descriptor_.number(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) == std::ssize(bytes);
}

std::shared_ptr<const MappedFile> ScratchFile::map() const {
  return std::make_shared<const MappedFile>(File(fcntl(descriptor_.number(), F_DUPFD_CLOEXEC, 0), scratch_folder()));
}

}  // namespace isomorph
