#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "npy.h"
#include "os/atomic_file.h"

// A failure to write one of these files leaves what was there. A device or a pipe is written directly.

namespace isomorph::cli {

/// Has `fill` write a file that then takes the place of `path`.
void write_file(const std::string& path, const std::function<void(const std::string& draft)>& fill,
                FileUse use = FileUse::product);
void write_file(const std::string& path, std::string_view content);
void write_npz(const std::string& path, const NamedTensors& tensors, FileUse use = FileUse::product);

/// Where the inputs of the reproducer at `path` go.
std::string inputs_beside(const std::string& path);
/// Writes both files or neither, for `diff` in the command and in Python.
void write_reproducer(const std::string& path, std::string_view model, const NamedTensors& inputs, bool is_private);

}  // namespace isomorph::cli
