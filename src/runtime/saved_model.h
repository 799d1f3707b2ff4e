#pragma once

#include <memory>
#include <span>
#include <string>

#include "runtime/engine.h"

namespace isomorph {

/// The model in a .iso file, for the best of its targets that this CPU can run. 0 threads means one for each CPU.
/// The model has a copy of the file, unless that lies on a read-only file system or `share` promises that it will not
/// be written over.
std::shared_ptr<const Engine> load_model(const std::string& path, int threads, bool share);
/// Likewise, from a copy of the file's bytes.
std::shared_ptr<const Engine> load_model(std::span<const std::byte> bytes, int threads);

}  // namespace isomorph
