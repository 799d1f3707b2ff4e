#include "driver/model.h"

#include "driver/compiled_model.h"
#include "import/front_end.h"
#include "os/atomic_file.h"
#include "runtime/executable_file.h"
#include "runtime/saved_model.h"

namespace isomorph {
namespace {

CompiledModel::History history_of(const Engine& engine) {
  const auto* compiled = dynamic_cast<const CompiledModel*>(&engine);
  return compiled != nullptr ? compiled->history() : CompiledModel::History();
}

}  // namespace

ImportFacts facts_of(const CompileOptions& options) {
  ImportFacts facts{
      .shapes = options.shapes, .outputs = options.outputs, .seed = options.seed, .newer_opsets = options.newer_opsets};
  for (const auto& [name, tensor] : options.constants) facts.constants.emplace(name, tensor.copy());
  return facts;
}

Model Model::compile(const ModelSource& source, const CompileOptions& options) {
  return Model(std::make_shared<CompiledModel>(source, options));
}

Model Model::load(const std::string& path, int threads, bool share) { return Model(load_model(path, threads, share)); }

Model Model::load(std::span<const std::byte> bytes, int threads) { return Model(load_model(bytes, threads)); }

std::int64_t Model::save(const std::string& path) const {
  const std::vector<Executable> executables = engine_->executables();
  return write_atomically(path, FileUse::product,
                          [&](const ByteSink& write) { write_executables(executables, write); });
}

std::string Model::to_bytes() const {
  std::string bytes;
  write_executables(engine_->executables(), [&](std::span<const std::byte> piece) {
    bytes.append(reinterpret_cast<const char*>(piece.data()), piece.size());
  });
  return bytes;
}

const Signature& Model::signature() const { return engine_->signature(); }

std::vector<Object> Model::run(std::span<const Feed> feeds) const { return engine_->run(feeds, {}); }

std::vector<Object> Model::run(std::span<const Feed> feeds, Profile& profile) const {
  return engine_->run(feeds, {.profile = &profile});
}

Object Model::call(std::string_view function, std::span<const Object> arguments) const {
  const RandomStreams::Call call(engine_->random_streams);
  return engine_->machine().call(function, arguments);
}

std::string Model::as_text() const { return engine_->as_text(); }

std::int64_t Model::compiles() const { return history_of(*engine_).compiles; }

std::vector<PassTime> Model::pass_times() const { return history_of(*engine_).pass_times; }

int Model::threads() const { return engine_->threads(); }

void Model::trim() const { engine_->trim(); }

Signature signature_of(const ModelSource& source, const CompileOptions& options) {
  return signature_of(import_model(source, facts_of(options)));
}

Term import_module(const ModelSource& source, const CompileOptions& options) {
  // A module has no other variant to fall back on.
  ImportFacts facts = facts_of(options);
  facts.general = true;
  const ImportedModel imported = import_model(source, facts);
  if (!imported.structural_inputs.empty()) refuse_structural(imported.structural_inputs);
  return imported.module;
}

std::vector<std::pair<std::string, Object>> interpret_model(const ModelSource& source, std::span<const Feed> feeds,
                                                            const CompileOptions& options) {
  const ModelSource kept = source.kept();
  const auto import = [&](const ImportFacts& facts) {
    const ImportedModel imported = import_model(kept, facts);
    return Variant{facts, signature_of(imported), imported.structural_inputs, nullptr, imported.module};
  };
  ImportFacts facts = facts_of(options);
  facts.general = true;
  const Variants variants(kept, facts, import);
  std::vector<std::pair<std::string, Object>> outputs;
  for (Object& value : variants.run(feeds, {})) {
    outputs.emplace_back(variants.first().signature.outputs.at(outputs.size()).name, std::move(value));
  }
  return outputs;
}

std::string_view version() { return ISOMORPH_VERSION; }

}  // namespace isomorph
