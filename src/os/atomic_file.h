#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "os/mapped_file.h"

namespace isomorph {

enum class FileUse : std::uint8_t {
  private_cache,  ///< For this user alone, and not worth waiting for the disk.
  public_cache,   ///< Likewise, but others may read it.
  product,        ///< With the usual permissions, and on the disk before it appears.
};

/// Unless writing `path` succeeded, an Error that gives `why`, or else errno.
void expect_written(bool succeeded, const std::string& path, const char* why = nullptr);

/// From now on, a write beyond the process's limit on a file's size fails, and does not end the process.
void survive_oversized_writes();

/// Puts what `fill` writes to the file `draft` at `path`, whole or not at all. Whoever has the old file mapped keeps
/// it.
void replace_file(const std::string& path, FileUse use, const std::function<void(const std::string& draft)>& fill);

/// Likewise for a stream of bytes. Gives their count.
std::int64_t write_atomically(const std::string& path, FileUse use, const std::function<void(const ByteSink&)>& fill);

}  // namespace isomorph
