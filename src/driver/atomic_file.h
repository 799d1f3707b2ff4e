#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "runtime/executable_file.h"

namespace isomorph {

enum class FileUse : std::uint8_t {
  cache,    ///< For this user alone, and not worth waiting for the disk.
  product,  ///< With the usual permissions, and on the disk before it appears.
};

/// Puts what `fill` writes at `path`, whole or not at all, and gives its size. Whoever has the old file mapped keeps
/// it.
std::int64_t write_atomically(const std::string& path, FileUse use, const std::function<void(const ByteSink&)>& fill);

}  // namespace isomorph
