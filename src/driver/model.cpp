#include "driver/model.h"

#include <fmt/core.h>

#include "driver/inputs.h"
#include "driver/variant_compiler.h"
#include "support/error.h"

namespace isomorph {
namespace {

ImportOptions facts_of(const CompileOptions& options) {
  ImportOptions facts{.shapes = options.shapes, .outputs = options.outputs, .seed = options.seed};
  for (const auto& [name, tensor] : options.constants) facts.constants.emplace(name, tensor.copy());
  return facts;
}

/// A model's bytes, kept for the variants that may be made later.
class OpenSource {
 public:
  explicit OpenSource(ModelSource source)
      : source_(std::move(source)), file_(source_.bytes ? nullptr : MappedFile::open(source_.path)) {}

  OnnxSource get() const {
    if (source_.bytes) return {std::as_bytes(std::span(*source_.bytes)), source_.bytes, source_.path};
    if (file_->overwritten()) {
      fail({.code = ErrorCode::io,
            .cause = "this call needs another variant of the model, but its file has changed since it was compiled",
            .remedy = "compile the model again",
            .where = source_.path});
    }
    return {file_->bytes(), file_, source_.path};
  }

 private:
  ModelSource source_;
  std::shared_ptr<const MappedFile> file_;
};

}  // namespace

class Model::State {
 public:
  State(const ModelSource& source, const CompileOptions& options)
      : compiler(options), variants(facts_of(options), [this, opened = OpenSource(source)](const ImportOptions& facts) {
          return compiler.compile(opened.get(), facts);
        }) {}
  State(const Term& module, const CompileOptions& options) : compiler(options), variants(compiler.compile(module)) {}

  VariantCompiler compiler;
  const Variants variants;
};

Model::Model(std::shared_ptr<State> state) : state_(std::move(state)) {}

Model Model::compile(const ModelSource& source, const CompileOptions& options) {
  return Model(std::make_shared<State>(source, options));
}

Model Model::compile(const Term& module, const CompileOptions& options) {
  return Model(std::make_shared<State>(module, options));
}

const Signature& Model::signature() const { return state_->variants.first().signature; }

std::vector<Object> Model::run(std::span<const Feed> feeds) const { return state_->variants.run(feeds, nullptr); }

std::vector<Object> Model::run(std::span<const Feed> feeds, Profile& profile) const {
  return state_->variants.run(feeds, &profile);
}

Object Model::call(std::string_view function, std::span<const Object> arguments) const {
  const auto& machine = state_->variants.first().machine;
  if (!machine) bad_option("the model's structure depends on its inputs", "use run, which takes them by name");
  return machine->call(function, arguments);
}

std::string Model::as_text() const {
  const Variant& first = state_->variants.first();
  if (first.machine) return to_string(first.machine->executable());
  std::string text;
  for (const StructuralInput& need : first.needs)
    text += fmt::format("// Specialised on \"{}\": {}\n", need.name, need.reason);
  for (const auto& variant : state_->variants.others()) {
    if (variant->machine) text += "\n" + to_string(variant->machine->executable());
  }
  return text;
}

std::int64_t Model::compiles() const { return state_->compiler.history().compiles; }

std::vector<PassTime> Model::pass_times() const { return state_->compiler.history().pass_times; }

int Model::threads() const { return state_->compiler.options().threads; }

void Model::trim() const {
  if (const auto& machine = state_->variants.first().machine) machine->trim();
  for (const auto& variant : state_->variants.others()) {
    if (variant->machine) variant->machine->trim();
  }
}

Term import_module(const ModelSource& source, const CompileOptions& options) {
  // A module has no other variant to fall back on.
  ImportOptions facts = facts_of(options);
  facts.general = true;
  const ImportedModel imported = import_onnx(OpenSource(source).get(), facts);
  if (imported.structural_inputs.empty()) return imported.module;
  const StructuralInput& need = imported.structural_inputs.front();
  bad_option(fmt::format("the input \"{}\" decides the model's structure: {}", need.name, need.reason),
             need.fact == StructuralInput::Fact::value ? "give its value in constants" : "give its shape in shapes");
}

std::vector<std::pair<std::string, Object>> interpret_model(const ModelSource& source, std::span<const Feed> feeds,
                                                            const CompileOptions& options) {
  const auto import = [opened = OpenSource(source)](const ImportOptions& facts) {
    const ImportedModel imported = import_onnx(opened.get(), facts);
    return Variant{facts, signature_of(imported), imported.structural_inputs, nullptr, imported.module};
  };
  ImportOptions facts = facts_of(options);
  facts.general = true;
  const Variants variants(facts, import);
  std::vector<std::pair<std::string, Object>> outputs;
  for (Object& value : variants.run(feeds, nullptr)) {
    outputs.emplace_back(variants.first().signature.outputs.at(outputs.size()).name, std::move(value));
  }
  return outputs;
}

std::string_view version() { return ISOMORPH_VERSION; }

}  // namespace isomorph
