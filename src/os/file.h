#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace isomorph {

/// Owns the number of an open file, which is negative if the call that made it failed.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int number() const { return number_; }

 private:
  int number_;
};

/// What the system says of a file.
struct FileStatus {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::size_t size = 0;
  std::int64_t last_use = 0;  ///< When it was last read or written, in seconds.
  bool has_name = false;
};

/// A regular file, open for reading. Whatever becomes of its path, this stays the same file.
class File {
 public:
  /// An Error if `path` is no readable file.
  explicit File(const std::string& path);
  /// Takes over an open file. `path` is for messages.
  File(int descriptor, std::string path);

  int descriptor() const { return descriptor_.number(); }
  const std::string& path() const { return path_; }
  /// As it was when the file was opened.
  const FileStatus& status() const { return status_; }
  bool is_on_read_only_file_system() const;

  /// Fills `bytes` from `offset` on. An Error if the file has become too short for that.
  void read(std::size_t offset, std::span<std::byte> bytes) const;

 private:
  Descriptor descriptor_;
  std::string path_;
  FileStatus status_;
};

/// Nothing unless `path` leads to a regular file.
std::optional<FileStatus> status_of(const std::string& path);
/// Whether `path` now leads to the file that has that status.
bool leads_to(const std::string& path, const FileStatus& file);

[[noreturn]] void refuse_unreadable_file(const std::string& path, const std::string& why);
[[noreturn]] void refuse_changed_file(const std::string& path);

}  // namespace isomorph
