#include "output_files.h"

#include <filesystem>
#include <fstream>

namespace isomorph::cli {
namespace {

namespace fs = std::filesystem;

/// An Error names `path`, for which the draft stands.
void fill_draft(const std::string& draft, std::string_view content, const std::string& path) {
  std::ofstream file(draft, std::ios::binary);
  expect_written((file << content << std::flush).good(), path);
}

}  // namespace

void write_file(const std::string& path, const std::function<void(const std::string& draft)>& fill, FileUse use) {
  std::error_code absent;
  if (fs::is_other(path, absent)) return fill(path);
  const std::string linked = fs::is_symlink(path, absent) ? fs::canonical(path, absent) : "";
  replace_file(linked.empty() ? path : linked, use, fill);
}

void write_file(const std::string& path, std::string_view content) {
  write_file(path, [&](const std::string& draft) { fill_draft(draft, content, path); });
}

std::string inputs_beside(const std::string& path) { return fs::path(path).replace_extension(".npz"); }

void write_reproducer(const std::string& path, std::string_view model, const NamedTensors& inputs, bool is_private) {
  const FileUse use = is_private ? FileUse::private_cache : FileUse::product;
  // The model is drafted first and put in place last, so that a full disk leaves any earlier pair as it was.
  const auto fill = [&](const std::string& draft) {
    fill_draft(draft, model, path);
    write_npz(inputs_beside(path), inputs, use);
  };
  write_file(path, fill, use);
}

}  // namespace isomorph::cli
