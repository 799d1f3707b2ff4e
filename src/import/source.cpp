#include "import/source.h"

#include <fmt/core.h>

#include "import/external_data.h"
#include "import/front_end.h"
#include "ir/structural.h"
#include "ir/traverse.h"
#include "os/file.h"
#include "os/held_file.h"
#include "runtime/executable_file.h"
#include "support/bad_option.h"

namespace isomorph {
namespace {

/// The copy of a larger model goes into scratch files, whose pages the system can take back.
constexpr std::size_t most_copied_into_memory = std::size_t{256} << 20;

std::span<const std::byte> bytes_of(const std::string& text) { return std::as_bytes(std::span(text)); }

/// Structural identity leaves out names and origins, which a compiled model keeps.
std::string digest_of_module(const Term& module) {
  std::string names = StructuralKey(module).digest().hex();
  const auto add = [&](const std::string& name) { names += fmt::format("{}:{}", name.size(), name); };
  const auto add_symbols = [&](const std::vector<Expr>& symbols) {
    for (const Expr& symbol : symbols) add(to_string(symbol));
  };
  post_order_visit(module, [&](const Term& term) {
    names += ';';
    if (const auto* call = term.as<Call>()) add(call->origin);
    if (const auto* function = term.as<Function>()) add_symbols(function->symbols);
    if (const auto* let = term.as<Let>()) {
      for (const Binding& binding : let->bindings) add_symbols(binding.symbols);
    }
    for (const Term& child : children_of(term)) add(child.as<Var>() != nullptr ? child.as<Var>()->name : "");
  });
  return digest_of(bytes_of(names)).hex();
}

}  // namespace

struct ModelSource::Files {
  /// Also sets the front end and the skeleton of `source`.
  Files(const File& file, ModelSource& source)
      : model(file, [&](const HeldFile::NextPiece& next) { source.recognise(file.status().size, next); }),
        is_compiled(is_executable_file(file)),
        size(model.size()) {
    readers.add(file);
    if (source.front_end_->external_locations == nullptr) return;
    const std::set<std::string> locations = source.front_end_->external_locations(*source.skeleton_);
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

void ModelSource::recognise(std::size_t size, const HeldFile::NextPiece& next_piece) {
  std::span<const std::byte> start = next_piece();
  front_end_ = &front_end_for(start);
  if (front_end_->skeleton_of == nullptr) return;
  const auto from_start = [&] { return start.empty() ? next_piece() : std::exchange(start, {}); };
  skeleton_ = std::make_shared<const std::string>(front_end_->skeleton_of(size, from_start));
}

ModelSource ModelSource::open(const std::string& path) {
  ModelSource source;
  source.files_ = std::make_shared<const Files>(File(path), source);
  return source;
}

ModelSource ModelSource::in_memory(std::string bytes, std::map<std::string, std::string> external) {
  const auto model = std::make_shared<const std::string>(std::move(bytes));
  SourceContent content{.bytes = bytes_of(*model), .owner = model};
  for (auto& [location, data] : external) {
    const auto file = std::make_shared<const std::string>(std::move(data));
    content.external[location] = {.bytes = bytes_of(*file), .owner = file, .path = location};
  }
  ModelSource source;
  source.front_end_ = &front_end_for(content.bytes);
  source.content_ = std::make_shared<const SourceContent>(std::move(content));
  return source;
}

ModelSource ModelSource::of_module(const Term& module) {
  if (module.as<Module>() == nullptr)
    bad_option("only a module can be compiled", "put the function in a module, as main");
  ModelSource source;
  source.front_end_ = &front_end_named("IR");
  source.content_ = std::make_shared<const SourceContent>(SourceContent{.module = module});
  return source;
}

const std::string& ModelSource::path() const { return files_ ? files_->model.path() : content_->path; }

bool ModelSource::is_compiled() const { return files_ ? files_->is_compiled : is_executable_file(content_->bytes); }

const FrontEnd& ModelSource::front_end() const {
  if (!is_compiled()) return *front_end_;
  fail({.code = ErrorCode::bad_file,
        .cause = "the file is a compiled model, not an ONNX one or a program",
        .remedy = "open it with load, or give the ONNX file or the program that it came from",
        .where = path()});
}

Readers ModelSource::readers() const { return files_ ? files_->readers : Readers(Audience::process); }

std::string ModelSource::digest() const {
  if (content_ && content_->module) return digest_of_module(content_->module);
  // The model decides the locations, so their order is all that need be said of them.
  std::string digests = (files_ ? files_->model.digest() : digest_of_pieces(content_->bytes)).hex();
  if (files_) {
    for (const auto& [location, file] : files_->external) digests += file->digest().hex();
  } else {
    for (const auto& [location, file] : content_->external) digests += digest_of_pieces(file.bytes).hex();
  }
  return digest_of(bytes_of(digests)).hex();
}

SourceContent ModelSource::read() const {
  if (content_) return *content_;
  const bool may_be_on_disk = files_->size > most_copied_into_memory && files_->readers.allow_disk();
  const auto model = files_->model.copy(may_be_on_disk);
  SourceContent content{.bytes = model->bytes, .owner = model, .path = path()};
  for (const auto& [location, file] : files_->external) {
    const auto data = file->copy(may_be_on_disk);
    content.external[location] = {.bytes = data->bytes, .owner = data, .path = file->path()};
  }
  for (const auto& [location, problem] : files_->unavailable) content.external[location].problem = problem;
  return content;
}

SourceContent ModelSource::read_skeleton() const {
  return skeleton_ ? SourceContent{.bytes = bytes_of(*skeleton_), .owner = skeleton_, .path = path()} : read();
}

void ModelSource::expect_unchanged() const {
  if (content_) return;
  files_->model.expect_unchanged();
  for (const auto& [path, file] : files_->by_path) file.expect_unchanged();
}

ModelSource ModelSource::kept() const {
  ModelSource source = lean();
  source.content_ = std::make_shared<const SourceContent>(read());
  return source;
}

ModelSource ModelSource::lean() const {
  ModelSource source = *this;
  source.skeleton_.reset();
  return source;
}

}  // namespace isomorph
