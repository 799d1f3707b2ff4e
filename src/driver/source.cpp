#include "driver/source.h"

#include "frontends/onnx/external_data.h"
#include "frontends/onnx/import.h"
#include "frontends/onnx/skeleton.h"
#include "os/file.h"
#include "os/held_file.h"
#include "runtime/executable_file.h"

namespace isomorph {
namespace {

/// The copy of a larger model goes into scratch files, whose pages the system can take back.
constexpr std::size_t most_copied_into_memory = std::size_t{256} << 20;

std::span<const std::byte> bytes_of(const std::string& text) { return std::as_bytes(std::span(text)); }

/// None if the model cannot be read, of which the importer will tell.
std::set<std::string> locations_in(const std::string& skeleton) {
  // That is the key under which a tensor names its file. Most models are spared the parse.
  if (skeleton.find("location") == std::string::npos) return {};
  try {
    return external_locations_of({.bytes = bytes_of(skeleton)});
  } catch (const Error& error) {
    if (error.diagnostic().code == ErrorCode::interrupted) throw;
    return {};
  }
}

}  // namespace

struct ModelSource::Files {
  Files(const File& file, std::string& skeleton)
      : model(file, [&](const HeldFile::NextPiece& next) { skeleton = skeleton_of(file.status().size, next); }),
        is_compiled(is_executable_file(file)),
        size(model.size()) {
    readers.add(file);
    const std::set<std::string> locations = locations_in(skeleton);
    if (locations.empty()) return;
    const ExternalDataFinder finder(file.path());
    for (const std::string& location : locations) {
      try {
        external[location] = &hold(finder.find(location));
      } catch (const Error& error) {
        if (error.diagnostic().code == ErrorCode::interrupted) throw;
        unavailable[location] = error.diagnostic();
      }
    }
    // Otherwise the data may be that of the model's next release.
    if (!leads_to(file.path(), file.status())) refuse_changed_file(file.path());
  }

  const HeldFile& hold(const std::string& path) {
    if (const auto known = by_path.find(path); known != by_path.end()) return known->second;
    const File file(path);
    readers.add(file);
    size += file.status().size;
    return by_path.try_emplace(path, file).first->second;
  }

  HeldFile model;
  bool is_compiled;
  std::size_t size;  ///< Of them all.
  Readers readers;
  std::map<std::string, HeldFile> by_path;
  // By location.
  std::map<std::string, const HeldFile*> external;
  std::map<std::string, Diagnostic> unavailable;
};

ModelSource ModelSource::open(const std::string& path) {
  std::string skeleton;
  ModelSource source;
  source.files_ = std::make_shared<const Files>(File(path), skeleton);
  source.skeleton_ = std::make_shared<const std::string>(std::move(skeleton));
  return source;
}

ModelSource ModelSource::in_memory(std::string bytes, std::map<std::string, std::string> external) {
  const auto model = std::make_shared<const std::string>(std::move(bytes));
  OnnxSource content{.bytes = bytes_of(*model), .owner = model};
  for (auto& [location, data] : external) {
    const auto file = std::make_shared<const std::string>(std::move(data));
    content.external[location] = {.bytes = bytes_of(*file), .owner = file, .path = location};
  }
  ModelSource source;
  source.content_ = std::make_shared<const OnnxSource>(std::move(content));
  return source;
}

const std::string& ModelSource::path() const { return files_ ? files_->model.path() : content_->path; }

bool ModelSource::is_compiled() const { return files_ ? files_->is_compiled : is_executable_file(content_->bytes); }

Readers ModelSource::readers() const { return files_ ? files_->readers : Readers(Audience::process); }

std::string ModelSource::digest() const {
  // The model decides the locations, so their order is all that need be said of them.
  std::string digests = (files_ ? files_->model.digest() : digest_of_pieces(content_->bytes)).hex();
  if (files_) {
    for (const auto& [location, file] : files_->external) digests += file->digest().hex();
  } else {
    for (const auto& [location, file] : content_->external) digests += digest_of_pieces(file.bytes).hex();
  }
  return digest_of(bytes_of(digests)).hex();
}

OnnxSource ModelSource::read() const {
  if (content_) return *content_;
  const bool may_be_on_disk = files_->size > most_copied_into_memory && files_->readers.allow_disk();
  const auto model = files_->model.copy(may_be_on_disk);
  OnnxSource content{.bytes = model->bytes, .owner = model, .path = path()};
  for (const auto& [location, file] : files_->external) {
    const auto data = file->copy(may_be_on_disk);
    content.external[location] = {.bytes = data->bytes, .owner = data, .path = file->path()};
  }
  for (const auto& [location, problem] : files_->unavailable) content.external[location].problem = problem;
  return content;
}

OnnxSource ModelSource::read_skeleton() const {
  return skeleton_ ? OnnxSource{.bytes = bytes_of(*skeleton_), .owner = skeleton_, .path = path()} : read();
}

void ModelSource::expect_unchanged() const {
  if (content_) return;
  files_->model.expect_unchanged();
  for (const auto& [path, file] : files_->by_path) file.expect_unchanged();
}

ModelSource ModelSource::kept() const {
  ModelSource source = lean();
  source.content_ = std::make_shared<const OnnxSource>(read());
  return source;
}

ModelSource ModelSource::lean() const {
  ModelSource source = *this;
  source.skeleton_.reset();
  return source;
}

}  // namespace isomorph
