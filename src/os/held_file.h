#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "os/mapped_file.h"

namespace isomorph {

/// Somebody else's file, which they may rename, delete or write over at any time. This gives the bytes that the file
/// had when it was opened, or an Error. It needs no descriptor, of which a model of many files would run out, and keeps
/// none of the bytes in memory.
class HeldFile {
 public:
  /// Gives the next piece of a file, which lasts until the next call.
  using NextPiece = std::function<std::span<const std::byte>()>;

  /// Bytes that nothing can change.
  struct Copy {
    std::span<const std::byte> bytes;
    std::shared_ptr<const void> owner;
  };

  /// Reads the file once. `look`, if there is one, may take the pieces as they go by.
  explicit HeldFile(const File& file, const std::function<void(const NextPiece&)>& look = {});

  const std::string& path() const { return path_; }
  std::size_t size() const { return mapping_.bytes().size(); }
  /// As `digest_of_pieces` gives it.
  const Digest& digest() const { return digest_; }

  /// The earlier copy, if that is still in use. Else one in memory or, if it may be and there is room, in a
  /// ScratchFile.
  std::shared_ptr<const Copy> copy(bool may_be_on_disk) const;
  /// An Error if the file has been written over with other bytes.
  void expect_unchanged() const;

 private:
  /// Passes on the file's pieces, for as long as `take` gives true. Only after the last is it known whether they were
  /// the right ones.
  bool read(const std::function<bool(std::size_t offset, std::span<const std::byte>)>& take) const;
  Copy new_copy(bool may_be_on_disk) const;

  std::string path_;
  MappedFile mapping_;  ///< Only the system reads it: a page that has been cut off would end the process.
  Digest digest_;
  mutable std::weak_ptr<const Copy> copy_;
};

}  // namespace isomorph
