#include "os/mapped_file.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "os/exhaustion.h"
#include "os/file.h"
#include "os/fork_safe.h"
#include "os/pages.h"
#include "support/error.h"
#include "support/interrupt.h"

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

}  // namespace

std::shared_ptr<const MappedFile> MappedFile::open(const std::string& path) {
  return std::make_shared<const MappedFile>(File(path));
}

MappedFile::MappedFile(const File& file) {
  const std::size_t size = file.status().size;
  if (size == 0) return;
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (address == MAP_FAILED && errno == ENOMEM) throw out_of_memory().at(file.path());
  if (address == MAP_FAILED) refuse_unreadable_file(file.path(), std::strerror(errno));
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
  for (std::size_t start = 0; start < bytes.size(); start += file_piece_bytes) {
    const auto piece = bytes.subspan(start, std::min(file_piece_bytes, bytes.size() - start));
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
