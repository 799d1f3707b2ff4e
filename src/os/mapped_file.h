#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "os/file.h"
#include "support/digest.h"

namespace isomorph {

/// A whole file, mapped for reading. Pass it as the owner to Tensor::borrow. Its bytes change with the file's, and to
/// read beyond a file that has been cut short ends the process.
class MappedFile {
 public:
  /// An Error if `path` is no readable file. An empty file has no bytes.
  static std::shared_ptr<const MappedFile> open(const std::string& path);
  /// Whether `bytes` lie in some mapped file.
  static bool holds(std::span<const std::byte> bytes);
  /// Lets the system take back the pages of `bytes`, if they lie in a mapped file; they are read again on use.
  static void release_pages(std::span<const std::byte> bytes);
  /// Copies mapped bytes of the file at `path`. If it has been cut short, that is an Error.
  static void copy_guarded(std::span<const std::byte> from, std::byte* to, const std::string& path);

  explicit MappedFile(const File& file);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  static std::span<const std::byte> map(const File& file);
  static void drop(const std::byte* page, std::size_t bytes);
  void unmap() const;

  std::span<const std::byte> bytes_;
};

using ByteSink = std::function<void(std::span<const std::byte>)>;

constexpr std::size_t file_piece_bytes = 4 << 20;

/// Visits `bytes` a piece at a time, and leaves none resident if they lie in a mapped file.
void for_each_piece(std::span<const std::byte> bytes, const ByteSink& visit);
/// A digest that is made in that way.
Digest digest_of_pieces(std::span<const std::byte> bytes);

/// A file without a name under $TMPDIR, or else /var/tmp. Nobody else can open it, and it goes with its mapping.
class ScratchFile {
 public:
  ScratchFile();

  /// False if there is no room, or no such file could be made.
  bool write(std::size_t offset, std::span<const std::byte> bytes) const;
  std::shared_ptr<const MappedFile> map() const;

 private:
  Descriptor descriptor_;
};

}  // namespace isomorph
