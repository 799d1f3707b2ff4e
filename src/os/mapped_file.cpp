#include "os/mapped_file.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "os/fork_safe.h"
#include "os/pages.h"
#include "support/interrupt.h"

namespace isomorph {
namespace {

/// The live mappings, by start. Dropping any other pages would lose their content.
std::map<const std::byte*, const std::byte*>& mapping_ends() {
  static auto* const ends = new std::map<const std::byte*, const std::byte*>;
  return *ends;
}

}  // namespace

std::shared_ptr<const MappedFile> MappedFile::open(const std::string& path) {
  return std::make_shared<const MappedFile>(File(path));
}

MappedFile::MappedFile(const File& file) {
  if (file.status().size == 0) return;
  bytes_ = map(file);
  const std::scoped_lock lock(fork_safe_mutex<MappedFile>());
  mapping_ends().emplace(bytes_.data(), bytes_.data() + bytes_.size());
}

MappedFile::~MappedFile() {
  if (bytes_.empty()) return;
  const std::scoped_lock lock(fork_safe_mutex<MappedFile>());
  mapping_ends().erase(bytes_.data());
  unmap();
}

bool MappedFile::holds(std::span<const std::byte> bytes) {
  const std::scoped_lock lock(fork_safe_mutex<MappedFile>());
  const auto after = mapping_ends().upper_bound(bytes.data());
  return after != mapping_ends().begin() && bytes.data() + bytes.size() <= std::prev(after)->second;
}

void MappedFile::release_pages(std::span<const std::byte> bytes) {
  if (bytes.size() < page_size() || !holds(bytes)) return;
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(bytes.data()) % page_size();
  drop(bytes.data() - lead, bytes.size() + lead);
}

void for_each_piece(std::span<const std::byte> bytes, const ByteSink& visit) {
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
