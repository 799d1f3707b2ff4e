#include "import/external_data.h"

#include <fmt/core.h>

#include <algorithm>

#include "import/front_end.h"
#include "os/file.h"
#include "support/error.h"

namespace isomorph {
namespace {

namespace fs = std::filesystem;

bool lies_under(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// In Hugging Face's cache, each file of HUB/models--OWNER--NAME/snapshots is a link into that repository's blobs,
/// which may be a link in turn, into the blobs that all of HUB shares.
std::vector<fs::path> blob_stores_for(fs::path folder) {
  std::vector<fs::path> stores;
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    if (folder.filename().native().find("--") == std::string::npos) continue;
    std::error_code absent;
    if (!fs::is_directory(folder / "snapshots", absent)) continue;
    stores.push_back(folder / "blobs");
    const fs::path shared = folder.parent_path() / "blobs";
    if (fs::exists(shared / ".huggingface-shared-blobs", absent)) stores.push_back(shared);
  }
  return stores;
}

}  // namespace

ExternalDataFinder::ExternalDataFinder(std::string model_path) : model_path_(std::move(model_path)) {
  constexpr std::size_t most_links = 40;
  std::error_code problem;
  for (fs::path path = fs::absolute(model_path_, problem); !problem && folders_.size() <= most_links;) {
    const fs::path folder = fs::canonical(path.parent_path(), problem);
    if (problem) break;
    folders_.push_back(folder);
    allowed_.push_back(folder);
    std::ranges::move(blob_stores_for(folder), std::back_inserter(allowed_));
    path = folder / fs::read_symlink(path, problem);
  }
}

std::string ExternalDataFinder::find(std::string_view location) const {
  const auto reject = [&](ErrorCode code, std::string_view problem, std::string remedy) {
    fail({.code = code,
          .cause = fmt::format("the external data \"{}\" {}", location, problem),
          .remedy = std::move(remedy),
          .where = model_path_});
  };
  const auto reject_as_outside = [&] {
    reject(ErrorCode::invalid_model, "lies outside the model's folder",
           "keep the data beside the model, and name it by a relative path without \"..\"");
  };
  const fs::path relative(location);
  if (relative.is_absolute() || location.find('\0') != std::string_view::npos ||
      std::find(relative.begin(), relative.end(), "..") != relative.end()) {
    reject_as_outside();
  }
  for (const fs::path& folder : folders_) {
    std::error_code absent;
    const fs::path file = fs::canonical(folder / relative, absent);
    if (!fs::is_regular_file(file, absent)) continue;
    if (std::ranges::none_of(allowed_, [&](const fs::path& place) { return lies_under(file, place); }))
      reject_as_outside();
    return file;
  }
  reject(ErrorCode::bad_file, "is missing", "download that file too, into the model's folder");
  return {};
}

std::map<std::string, std::string> gather_external_data(const std::string& model,
                                                        std::map<std::string, std::string> given,
                                                        const std::string& model_path) {
  const auto locations_in = front_end_for(std::as_bytes(std::span(model))).external_locations;
  if (locations_in == nullptr) return {};
  std::map<fs::path, std::string> names;
  for (const auto& [name, content] : given) names[fs::path(name).lexically_normal()] = name;
  const ExternalDataFinder finder(model_path);
  std::map<std::string, std::string> gathered;
  std::map<std::string, const std::string*> taken;  // By the name that it was given under.
  for (const std::string& location : locations_in(model)) {
    if (const auto alike = names.find(fs::path(location).lexically_normal()); alike != names.end()) {
      const std::string& name = given.contains(location) ? location : alike->second;
      std::string& content = gathered[location];
      const auto [first, is_new] = taken.try_emplace(name, &content);
      content = is_new ? std::move(given.at(name)) : std::string(*first->second);
    } else if (!model_path.empty()) {
      const File file(finder.find(location));
      std::string& content = gathered[location];
      content.resize(file.status().size);
      file.read(0, std::as_writable_bytes(std::span(content)));
    }
  }
  return gathered;
}

}  // namespace isomorph
