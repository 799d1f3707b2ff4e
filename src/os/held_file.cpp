#include "os/held_file.h"

#include <algorithm>
#include <vector>

#include "os/fork_safe.h"
#include "os/mapped_file.h"
#include "os/pages.h"
#include "support/interrupt.h"

namespace isomorph {
namespace {

using Bytes = std::span<const std::byte>;

/// Reads a file from start to end, and sums it up as `digest_of_pieces` does.
class Scan {
 public:
  using Fill = std::function<void(std::size_t offset, std::span<std::byte>)>;

  Scan(std::size_t size, Fill fill)
      : size_(size), fill_(std::move(fill)), piece_(Pages::reserved(std::min(size, file_piece_bytes))) {}

  /// Empty at the end.
  Bytes next() {
    if (offset_ == size_) return {};
    check_interrupt();
    const std::span piece(piece_.data(), std::min(piece_.size(), size_ - offset_));
    fill_(offset_, piece);
    offset_ += piece.size();
    digests_.push_back(digest_of(piece));
    return piece;
  }

  Digest finish() {
    while (offset_ < size_) next();
    return digest_of(std::as_bytes(std::span(digests_)));
  }

 private:
  std::size_t size_;
  std::size_t offset_ = 0;
  Fill fill_;
  Pages piece_;
  std::vector<Digest> digests_;
};

}  // namespace

HeldFile::HeldFile(const File& file, const std::function<void(const NextPiece&)>& look)
    : path_(file.path()), mapping_(file) {
  Scan scan(size(), [&](std::size_t offset, std::span<std::byte> piece) { file.read(offset, piece); });
  if (look) look([&] { return scan.next(); });
  digest_ = scan.finish();
}

std::shared_ptr<const HeldFile::Copy> HeldFile::copy(bool may_be_on_disk) const {
  std::unique_lock lock(fork_safe_mutex<HeldFile>());
  if (auto in_use = copy_.lock()) return in_use;
  lock.unlock();
  auto made = std::make_shared<const Copy>(new_copy(may_be_on_disk));
  lock.lock();
  copy_ = made;
  return made;
}

void HeldFile::expect_unchanged() const {
  read([](std::size_t /*offset*/, Bytes /*piece*/) { return true; });
}

bool HeldFile::read(const std::function<bool(std::size_t, Bytes)>& take) const {
  Scan scan(size(), [&](std::size_t offset, std::span<std::byte> piece) {
    const Bytes mapped = mapping_.bytes().subspan(offset, piece.size());
    MappedFile::copy_guarded(mapped, piece.data(), path_);
    MappedFile::release_pages(mapped);
  });
  for (std::size_t offset = 0; offset < size(); offset += file_piece_bytes) {
    if (!take(offset, scan.next())) return false;
  }
  if (scan.finish() != digest_) refuse_changed_file(path_);
  return true;
}

HeldFile::Copy HeldFile::new_copy(bool may_be_on_disk) const {
  if (may_be_on_disk) {
    const ScratchFile scratch;
    if (size() > 0 && read([&](std::size_t offset, Bytes piece) { return scratch.write(offset, piece); })) {
      const auto mapped = scratch.map();
      return {mapped->bytes(), mapped};
    }
  }
  const auto pages = std::make_shared<Pages>(Pages::reserved(size()));
  read([&](std::size_t offset, Bytes piece) {
    std::ranges::copy(piece, pages->data() + offset);
    return true;
  });
  return {{pages->data(), size()}, pages};
}

}  // namespace isomorph
