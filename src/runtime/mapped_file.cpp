#include "runtime/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "runtime/fork_safe.h"
#include "runtime/pages.h"
#include "support/error.h"
#include "support/exhaustion.h"
#include "support/interrupt.h"
#include "support/limits.h"

namespace isomorph {
namespace {

/// The live mappings, by start. Dropping any other pages would lose their content.
struct Mappings {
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

std::int64_t modified_at(const struct stat& status) {
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

}  // namespace

std::shared_ptr<const MappedFile> MappedFile::open(const std::string& path) {
  return std::make_shared<const MappedFile>(path);
}

MappedFile::MappedFile(const std::string& path) : path_(path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) unreadable(path, std::strerror(errno));
  struct stat status{};
  const bool regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  const std::size_t size = regular ? status.st_size : 0;
  void* address = size > 0 && limits::file_bytes.admits(status.st_size)
                      ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0)
                      : nullptr;
  const int problem = errno;
  close(descriptor);
  if (!regular) unreadable(path, S_ISDIR(status.st_mode) ? "it is a directory" : "it is not a regular file");
  limits::file_bytes.check(status.st_size, path);
  if (address == MAP_FAILED && problem == ENOMEM) throw out_of_memory().at(path);
  if (address == MAP_FAILED) unreadable(path, std::strerror(problem));
  inode_ = status.st_ino;
  modified_ = modified_at(status);
  if (size == 0) return;

  bytes_ = {static_cast<const std::byte*>(address), size};
  const std::scoped_lock lock(fork_safe_mutex<Mappings>());
  mappings().ends.emplace(bytes_.data(), bytes_.data() + size);
}

MappedFile::~MappedFile() {
  if (bytes_.empty()) return;
  const std::scoped_lock lock(fork_safe_mutex<Mappings>());
  mappings().ends.erase(bytes_.data());
  munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

bool MappedFile::overwritten() const {
  struct stat status{};
  return stat(path_.c_str(), &status) == 0 && status.st_ino == inode_ &&
         (modified_at(status) != modified_ || status.st_size != std::ssize(bytes_));
}

bool MappedFile::holds(std::span<const std::byte> bytes) {
  const std::scoped_lock lock(fork_safe_mutex<Mappings>());
  const auto after = mappings().ends.upper_bound(bytes.data());
  return after != mappings().ends.begin() && bytes.data() + bytes.size() <= std::prev(after)->second;
}

void MappedFile::release_pages(std::span<const std::byte> bytes) {
  if (bytes.size() < page_size() || !holds(bytes)) return;
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(bytes.data()) % page_size();
  madvise(const_cast<std::byte*>(bytes.data() - lead), bytes.size() + lead, MADV_DONTNEED);
}

void for_each_piece(std::span<const std::byte> bytes, const std::function<void(std::span<const std::byte>)>& visit) {
  constexpr std::size_t piece_bytes = 4 << 20;
  for (std::size_t start = 0; start < bytes.size(); start += piece_bytes) {
    const auto piece = bytes.subspan(start, std::min(piece_bytes, bytes.size() - start));
    check_interrupt();
    visit(piece);
    MappedFile::release_pages(piece);
  }
}

Digest digest_of_pieces(std::span<const std::byte> bytes) {
  std::vector<Digest> digests;
  for_each_piece(bytes, [&](std::span<const std::byte> piece) { digests.push_back(digest_of(piece)); });
  return digest_of(std::as_bytes(std::span(digests)));
}

}  // namespace isomorph
