#include "runtime/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>

#include "runtime/pages.h"
#include "support/error.h"

namespace isomorph {
namespace {

/// The live mappings, by start. Dropping any other pages would lose their content.
struct Mappings {
  std::mutex mutex;
  std::map<const std::byte*, const std::byte*> ends;
};

Mappings& mappings() {
  static auto* const all = new Mappings;
  return *all;
}

[[noreturn]] void unreadable(const std::string& path, const std::string& why) {
  fail({.code = ErrorCode::io,
        .cause = "the file cannot be read: " + why,
        .remedy = "check the path and its permissions",
        .where = path});
}

}  // namespace

std::shared_ptr<const MappedFile> MappedFile::open(const std::string& path) {
  return std::make_shared<const MappedFile>(path);
}

MappedFile::MappedFile(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) unreadable(path, std::strerror(errno));
  struct stat status{};
  const bool regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  const std::size_t size = regular ? status.st_size : 0;
  void* address = size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : nullptr;
  const int problem = errno;
  close(descriptor);
  if (!regular) unreadable(path, S_ISDIR(status.st_mode) ? "it is a directory" : "it is not a regular file");
  if (address == MAP_FAILED) unreadable(path, std::strerror(problem));
  if (size == 0) return;

  bytes_ = {static_cast<const std::byte*>(address), size};
  const std::scoped_lock lock(mappings().mutex);
  mappings().ends.emplace(bytes_.data(), bytes_.data() + size);
}

MappedFile::~MappedFile() {
  if (bytes_.empty()) return;
  const std::scoped_lock lock(mappings().mutex);
  mappings().ends.erase(bytes_.data());
  munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

void MappedFile::release_pages(std::span<const std::byte> bytes) {
  if (bytes.size() < page_size()) return;
  const std::scoped_lock lock(mappings().mutex);
  const auto after = mappings().ends.upper_bound(bytes.data());
  if (after == mappings().ends.begin() || bytes.data() + bytes.size() > std::prev(after)->second) return;
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(bytes.data()) % page_size();
  madvise(const_cast<std::byte*>(bytes.data() - lead), bytes.size() + lead, MADV_DONTNEED);
}

}  // namespace isomorph
