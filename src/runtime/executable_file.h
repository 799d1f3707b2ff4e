#pragma once

#include <span>
#include <vector>

#include "runtime/executable.h"

// The .iso format, which docs/file-format.md specifies. Entries of the disk cache have it too.

namespace isomorph {

/// Passes the file's bytes to `write`, piece by piece. Equal constants are stored once.
void write_executables(std::span<const Executable> executables, const ByteSink& write);

/// Whether `bytes` start as such a file does.
bool is_executable_file(std::span<const std::byte> bytes);
bool is_executable_file(const File& file);
/// The constants stay in the file. An Error if it is cut, damaged or of a newer format.
std::vector<Executable> read_executables(const std::shared_ptr<const MappedFile>& file, int threads);
/// Likewise, from a copy of the file.
std::vector<Executable> read_executables(const File& file, int threads);
/// Likewise, from a copy of `bytes`.
std::vector<Executable> read_executables(std::span<const std::byte> bytes, int threads);

}  // namespace isomorph
