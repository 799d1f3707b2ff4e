#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

namespace isomorph {

/// A whole file, mapped for reading. Pass it as the owner to Tensor::borrow.
class MappedFile {
 public:
  /// An Error if `path` is no readable file. An empty file has no bytes.
  static std::shared_ptr<const MappedFile> open(const std::string& path);
  /// Lets the system take back the pages of `bytes`, if they lie in a mapped file; they are read again on use.
  static void release_pages(std::span<const std::byte> bytes);

  explicit MappedFile(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  std::span<const std::byte> bytes_;
};

}  // namespace isomorph
