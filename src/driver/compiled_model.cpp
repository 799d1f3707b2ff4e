#include "driver/compiled_model.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "runtime/host.h"
#include "runtime/parse_target.h"
#include "support/bad_option.h"

namespace isomorph {
namespace {

/// Of a list with commas, without those that mean the same as an earlier one.
std::vector<std::string> targets_in(const std::string& list) {
  std::vector<std::string> names;
  std::set<std::string> seen;
  std::istringstream stream(list + ',');
  for (std::string name; std::getline(stream, name, ',');) {
    if (seen.insert(parse_target(name).describe()).second) names.push_back(name);
  }
  return names;
}

bool assumes_anything(const Executable& executable) {
  return std::ranges::any_of(executable.program.calculations, [](const vm::Calculation& calculation) {
    return std::ranges::any_of(calculation.assertions, &vm::Assertion::assumed);
  });
}

/// A reader chooses a target by one variant, and must then be able to run the other.
void need_the_same(Cpu& first, Cpu& general) {
  std::vector<std::string> both;
  std::ranges::set_union(first.features, general.features, std::back_inserter(both));
  first.features = general.features = both;
}

const Executable& executable_of(const Variant& variant) {
  if (!variant.machine) refuse_structural(variant.needs);
  return variant.machine->executable();
}

}  // namespace

CompiledModel::Build::Build(CompileOptions options, const ImportFacts& facts, const Compile& compile)
    : compiler(std::move(options)),
      variants(facts, [this, compile](const ImportFacts& more) { return compile(compiler, more); }) {}

CompiledModel::CompiledModel(const CompileOptions& options, const ImportFacts& facts, const Compile& compile) {
  for (const std::string& target : targets_in(options.target)) {
    CompileOptions for_one = options;
    for_one.target = target;
    builds_.emplace_back(std::move(for_one), facts, compile);
  }
  best_ = &*std::ranges::max_element(builds_, {}, [](const Build& build) {
    const Target target = parse_target(build.compiler.options().target);
    return fitness_for_host(target.cpu, target.describe());
  });
}

const Signature& CompiledModel::signature() const { return best_->variants.first().signature; }

std::vector<Object> CompiledModel::run(std::span<const Feed> feeds, Profile* profile) const {
  const RandomStreams::Call call(random_streams);
  return best_->variants.run(feeds, profile);
}

const VirtualMachine& CompiledModel::machine() const {
  const auto& machine = best_->variants.first().machine;
  if (!machine) bad_option("the model's structure depends on its inputs", "use run, which takes them by name");
  return *machine;
}

std::string CompiledModel::as_text() const {
  const Variant& first = best_->variants.first();
  if (first.machine) return to_string(first.machine->executable());
  std::string text;
  for (const StructuralInput& need : first.needs)
    text += fmt::format("// Specialised on \"{}\": {}\n", need.name, need.reason);
  for (const auto& variant : best_->variants.others()) {
    if (variant->machine) text += "\n" + to_string(variant->machine->executable());
  }
  return text;
}

int CompiledModel::threads() const { return best_->compiler.options().threads; }

void CompiledModel::trim() const {
  if (const auto& machine = best_->variants.first().machine) machine->trim();
  for (const auto& variant : best_->variants.others()) {
    if (variant->machine) variant->machine->trim();
  }
}

std::vector<Executable> CompiledModel::executables() const {
  std::vector<Executable> executables;
  for (const Build& build : builds_) {
    executables.push_back(executable_of(build.variants.first()));
    ImportFacts facts = build.variants.first().facts;
    if (facts.general || !assumes_anything(executables.back())) continue;
    facts.general = true;
    executables.push_back(executable_of(*build.variants.find(facts)));
    need_the_same(executables.end()[-2].cpu, executables.back().cpu);
  }
  return executables;
}

VariantCompiler::History CompiledModel::history() const {
  VariantCompiler::History all;
  for (const Build& build : builds_) {
    VariantCompiler::History history = build.compiler.history();
    all.compiles += history.compiles;
    std::ranges::move(history.pass_times, std::back_inserter(all.pass_times));
  }
  return all;
}

void refuse_structural(const std::vector<StructuralInput>& needs) {
  const StructuralInput& need = needs.at(0);
  bad_option(fmt::format("the input \"{}\" decides the model's structure: {}", need.name, need.reason),
             need.fact == StructuralInput::Fact::value ? "give its value in constants (or --constant)"
                                                       : "give its shape in shapes (or --shape)");
}

}  // namespace isomorph
